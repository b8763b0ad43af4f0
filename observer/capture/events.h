/* The events that encode.c can write. Fields go in the order of their numbers, as the protobuf library writes them. */
#pragma once
#include <fcntl.h>
#include <sys/stat.h>

#include "wire.h"

#define FMODE_CREATED 0x100000
#define CALL_IDS (2 * MAX_SYSCALLS)
#define CALL_NAME_BYTES 32

/* Field numbers and enum values of events.proto. */
enum {
	EVENT_OPEN = 7,
	EVENT_WRITE = 12,
	EVENT_UNLINK,
	EVENT_SYSCALL_COUNTS,
	EVENT_CREATE = 51,
	EVENT_RENAME,
	EVENT_LINK
};
enum { FIELD_PATH = 1, FIELD_PATH_SOURCE, FIELD_NEW_PATH, FIELD_NEW_PATH_SOURCE };
enum { OPEN_READ = 3, OPEN_WRITE, OPEN_CREATE, OPEN_CREATED, OPEN_TRUNCATE, OPEN_APPEND };
enum { OPEN_TYPE = 9, OPEN_DEVICE, OPEN_INODE, OPEN_HARD_LINKED };
enum { WRITE_DEVICE = 3, WRITE_INODE, WRITE_REQUESTED, WRITE_WRITTEN, WRITE_APPEND };
enum { UNLINK_DIRECTORY = 3, CREATE_TYPE = 3 };
enum { COUNTS_CALLS = 1, COUNTS_ERRORS, ENTRY_KEY = 1, ENTRY_VALUE };
enum { SOURCE_KERNEL = 1, SOURCE_TRUNCATED = 4, SOURCE_UNKNOWN, SOURCE_ANONYMOUS };
enum { TYPE_FILE = 1, TYPE_DIRECTORY, TYPE_PIPE, TYPE_SOCKET, TYPE_TERMINAL, TYPE_DEVICE, TYPE_BLOCK, TYPE_SYMLINK };
enum { TYPE_OTHER = 9 };

enum meaning { MEANS_OTHER, MEANS_WRITE, MEANS_UNLINK, MEANS_RMDIR, MEANS_MKDIR, MEANS_LINK, MEANS_RENAME };

/* What Python knows of this machine's system calls. */
struct call_table {
	__u8 meanings[CALL_IDS];
	__u8 flags[CALL_IDS];		       /* the position of that argument */
	__u16 ranks[CALL_IDS];		       /* of each call's name, in the order in which a map's keys are written */
	char names[CALL_IDS][CALL_NAME_BYTES]; /* by rank */
};

/* A blob. */
struct text {
	const char *bytes;
	__u32 size;
	__u16 state;
	__u16 skip;
};

/* A record, taken apart. */
struct parts {
	struct header header;
	union {
		struct open_record open;
		struct call_record call;
	} body;
	struct text blobs[4];
	struct text views[2]; /* of each name, and empty for most */
};

struct place {
	const char *bytes;
	size_t size;
	unsigned source;
};

static inline unsigned file_type(unsigned mode, unsigned rdev)
{
	switch (mode & S_IFMT) {
	case S_IFREG:
		return TYPE_FILE;
	case S_IFDIR:
		return TYPE_DIRECTORY;
	case S_IFIFO:
		return TYPE_PIPE;
	case S_IFSOCK:
		return TYPE_SOCKET;
	case S_IFCHR:
		return IS_TERMINAL(rdev) ? TYPE_TERMINAL : TYPE_DEVICE;
	case S_IFBLK:
		return TYPE_BLOCK;
	case S_IFLNK:
		return TYPE_SYMLINK;
	}
	return TYPE_OTHER;
}

static inline struct place kernel_path(const struct text *path)
{
	static const __u8 sources[] = {SOURCE_KERNEL, SOURCE_TRUNCATED, SOURCE_UNKNOWN, SOURCE_ANONYMOUS};
	size_t hidden = path->state == BLOB_ANONYMOUS && path->size; /* a name needs no slash */

	if (!path->size && path->state == BLOB_WHOLE)
		return (struct place){"/", 1, SOURCE_KERNEL};
	return (struct place){path->bytes + hidden, path->size - hidden, sources[path->state]};
}

static inline __u8 *put_place(__u8 *out, struct place place)
{
	return put_number(put_bytes(out, FIELD_PATH, place.bytes, place.size), FIELD_PATH_SOURCE, place.source);
}

/* `both` is an answer that has two paths. */
static inline __u8 *put_places(__u8 *out, struct place both)
{
	const char *between = memchr(both.bytes, 0, both.size), *end = both.bytes + both.size;

	if (!between || end - between < 2)
		return put_place(out, both);
	out = put_place(out, (struct place){both.bytes, between - both.bytes, both.source});
	return put_number(put_bytes(out, FIELD_NEW_PATH, between + 2, end - between - 2), FIELD_NEW_PATH_SOURCE,
			  (__u8)between[1]);
}

static inline __u8 *put_open(__u8 *out, const struct file_id *file, int failed)
{
	unsigned flags = file->flags & O_PATH ? 0 : file->flags, access = flags & O_ACCMODE;
	int created = !failed && (file->fmode & FMODE_CREATED || (flags & O_TMPFILE) == O_TMPFILE);

	out = put_number(out, OPEN_READ, !(file->flags & O_PATH) && access != O_WRONLY);
	out = put_number(out, OPEN_WRITE, access != O_RDONLY);
	out = put_number(out, OPEN_CREATE, !!(flags & O_CREAT));
	out = put_number(out, OPEN_CREATED, created);
	out = put_number(out, OPEN_TRUNCATE, !!(flags & O_TRUNC));
	out = put_number(out, OPEN_APPEND, !!(flags & O_APPEND));
	if (failed)
		return put_number(out, OPEN_TYPE, file->flags & O_DIRECTORY ? TYPE_DIRECTORY : 0);
	out = put_number(out, OPEN_TYPE, file_type(file->mode, file->rdev));
	out = put_number(out, OPEN_DEVICE, file->device);
	out = put_number(out, OPEN_INODE, file->inode);
	return put_number(out, OPEN_HARD_LINKED, S_ISREG(file->mode) && file->links > 1);
}

static inline __u8 *put_write(__u8 *out, const struct call_record *call)
{
	out = put_number(out, WRITE_DEVICE, call->file.device);
	out = put_number(out, WRITE_INODE, call->file.inode);
	out = put_number(out, WRITE_REQUESTED, call->detail);
	out = put_number(out, WRITE_WRITTEN, call->result > 0 ? call->result : 0);
	return put_number(out, WRITE_APPEND, !!(call->file.flags & O_APPEND));
}

static inline struct count count_at(const struct text *counts, size_t offset)
{
	struct count count;

	memcpy(&count, counts->bytes + offset, sizeof(count));
	return count;
}

static inline int has_only_known_calls(const struct text *counts)
{
	if (counts->size % sizeof(struct count))
		return 0;
	for (size_t offset = 0; offset < counts->size; offset += sizeof(struct count))
		if (count_at(counts, offset).call >= CALL_IDS)
			return 0;
	return 1;
}

/* Writes one of the two maps of SyscallCounts. */
static inline __u8 *put_counts(__u8 *out, unsigned field, const struct text *counts, const struct call_table *calls)
{
	__u64 totals[CALL_IDS] = {0};

	for (size_t offset = 0; offset < counts->size; offset += sizeof(struct count)) {
		struct count count = count_at(counts, offset);

		totals[calls->ranks[count.call]] += field == COUNTS_CALLS ? count.calls : count.errors;
	}
	for (size_t rank = 0; rank < CALL_IDS; rank++) {
		if (!totals[rank])
			continue;
		__u8 *entry = begin_field(out, field);

		out = put_bytes(entry, ENTRY_KEY, calls->names[rank], strnlen(calls->names[rank], CALL_NAME_BYTES));
		out = end_field(entry, put_number(out, ENTRY_VALUE, totals[rank]));
	}
	return out;
}

static inline __u64 flags_of(const struct parts *parts, const struct call_table *calls)
{
	__u8 position = calls->flags[parts->header.call];

	return position < ARG_ZERO ? parts->body.call.args[position] : 0;
}

static inline int removes_folder(const struct parts *parts, const struct call_table *calls)
{
	return calls->meanings[parts->header.call] == MEANS_RMDIR || flags_of(parts, calls) & AT_REMOVEDIR;
}

/* Writes the field of Event that a call makes. */
static inline __u8 *put_call(__u8 *out, const struct parts *parts, struct place place, const struct call_table *calls)
{
	enum meaning meaning = calls->meanings[parts->header.call];
	__u8 *body;

	if (meaning == MEANS_WRITE) {
		body = begin_field(out, EVENT_WRITE);
		out = put_write(put_place(body, place), &parts->body.call);
	} else if (meaning == MEANS_MKDIR) {
		body = begin_field(out, EVENT_CREATE);
		out = put_number(put_place(body, place), CREATE_TYPE, TYPE_DIRECTORY);
	} else if (meaning == MEANS_LINK || meaning == MEANS_RENAME) {
		body = begin_field(out, meaning == MEANS_LINK ? EVENT_LINK : EVENT_RENAME);
		out = put_places(body, place);
	} else {
		body = begin_field(out, EVENT_UNLINK);
		out = put_number(put_place(body, place), UNLINK_DIRECTORY, removes_folder(parts, calls));
	}
	return end_field(body, out);
}

/* A bound on the size of a record's event, apart from a path that Python supplies. */
static inline size_t most_event_bytes(const struct header *header)
{
	/* A count of 12 bytes can become two entries, each with a name. */
	return 128 + (size_t)header->size * (header->kind == KIND_COUNTS ? 8 : 1);
}

static inline __u8 *put_event(__u8 *out, const struct parts *parts, struct place place, const struct call_table *calls,
			      __u64 clock_offset)
{
	const struct header *header = &parts->header;
	__u8 *event = begin_field(out, BATCH_EVENTS), *body;

	out = put_time(event, header->time + clock_offset);
	out = put_number(out, EVENT_PROCESS, header->process);
	out = put_number(out, EVENT_PID, header->pid);
	out = put_number(out, EVENT_STEP, header->step);
	out = put_number(out, EVENT_ERROR, header->error);
	if (header->kind == KIND_CALL)
		return end_field(event, put_call(out, parts, place, calls));
	if (header->kind == KIND_COUNTS) {
		body = begin_field(out, EVENT_SYSCALL_COUNTS);
		out = put_counts(body, COUNTS_CALLS, parts->blobs, calls);
		out = put_counts(out, COUNTS_ERRORS, parts->blobs, calls);
	} else {
		body = begin_field(out, EVENT_OPEN);
		out = put_open(put_place(body, place), &parts->body.open.file, header->kind == KIND_FAILED_OPEN);
	}
	return end_field(event, end_field(body, out));
}
