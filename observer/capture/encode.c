/* Turns opens, by far the most common records, straight into the wire form of observer.v1.Batch. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>

#include "records.h"

#define FMODE_CREATED 0x100000

/* Field numbers and enum values of events.proto. */
enum { BATCH_EVENTS = 1 };
enum { EVENT_TIME = 2, EVENT_PROCESS, EVENT_PID, EVENT_STEP, EVENT_ERROR, EVENT_OPEN };
enum { OPEN_PATH = 1, OPEN_SOURCE, OPEN_READ, OPEN_WRITE, OPEN_CREATE, OPEN_CREATED, OPEN_TRUNCATE, OPEN_APPEND };
enum { OPEN_TYPE = 9, OPEN_DEVICE, OPEN_INODE, OPEN_HARD_LINKED };
enum { SOURCE_KERNEL = 1, SOURCE_RESOLVED, SOURCE_TRUNCATED = 4, SOURCE_UNKNOWN, SOURCE_ANONYMOUS };
enum { TYPE_FILE = 1, TYPE_DIRECTORY, TYPE_PIPE, TYPE_SOCKET, TYPE_TERMINAL, TYPE_DEVICE, TYPE_BLOCK, TYPE_SYMLINK };
enum { TYPE_OTHER = 9 };
enum wire_type { VARINT = 0, FIXED64 = 1, DELIMITED = 2 };

unsigned file_type(unsigned mode, unsigned rdev)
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

static __u8 *put_number(__u8 *out, unsigned field, __u64 value)
{
	if (!value)
		return out;
	*out++ = field << 3 | VARINT;
	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	return out;
}

/* A delimited field's length always takes two bytes here, so that it can be filled in afterwards. */
static __u8 *begin_field(__u8 *out, unsigned field)
{
	*out = field << 3 | DELIMITED;
	return out + 3;
}

static void end_field(__u8 *start, const __u8 *end)
{
	start[-2] = (end - start) | 0x80;
	start[-1] = (end - start) >> 7;
}

struct open {
	struct header header;
	struct file_id file;
	struct blob path; /* of the file or, if the open failed, of the directory that `given` starts from */
	const char *path_bytes;
	struct blob given;
	const char *given_bytes;
};

static __u8 *put_kernel_path(__u8 *out, const struct open *open)
{
	static const __u8 sources[] = {SOURCE_KERNEL, SOURCE_TRUNCATED, SOURCE_UNKNOWN, SOURCE_ANONYMOUS};
	unsigned hidden = open->path.state == BLOB_ANONYMOUS && open->path.size; /* a name needs no slash */
	__u8 *start = out = begin_field(out, OPEN_PATH);

	out = mempcpy(out, open->path_bytes + hidden, open->path.size - hidden);
	if (!open->path.size && open->path.state == BLOB_WHOLE)
		*out++ = '/';
	end_field(start, out);
	return put_number(out, OPEN_SOURCE, sources[open->path.state & 3]);
}

/* Only a proposal, for a name that was simply absent. Python checks it for symlinks, and makes any other path. */
static __u8 *put_joined_path(__u8 *out, const struct open *open)
{
	if (open->header.error != ENOENT || open->path.state || open->given.state || open->given.skip ||
	    !open->given.size)
		return out;
	__u8 *start = out = begin_field(out, OPEN_PATH);

	out = mempcpy(out, open->path_bytes, open->path.size);
	if (*open->given_bytes != '/')
		*out++ = '/';
	out = mempcpy(out, open->given_bytes, open->given.size);
	end_field(start, out);
	return put_number(out, OPEN_SOURCE, SOURCE_RESOLVED);
}

static __u8 *put_open(__u8 *out, const struct open *open)
{
	const struct file_id *file = &open->file;
	unsigned flags = file->flags & O_PATH ? 0 : file->flags, access = flags & O_ACCMODE;
	int failed = open->header.kind == KIND_FAILED_OPEN;

	out = failed ? put_joined_path(out, open) : put_kernel_path(out, open);
	out = put_number(out, OPEN_READ, !(file->flags & O_PATH) && access != O_WRONLY);
	out = put_number(out, OPEN_WRITE, access != O_RDONLY);
	out = put_number(out, OPEN_CREATE, !!(flags & O_CREAT));
	out = put_number(out, OPEN_TRUNCATE, !!(flags & O_TRUNC));
	out = put_number(out, OPEN_APPEND, !!(flags & O_APPEND));
	if (failed)
		return put_number(out, OPEN_TYPE, file->flags & O_DIRECTORY ? TYPE_DIRECTORY : 0);
	out = put_number(out, OPEN_CREATED, file->fmode & FMODE_CREATED || (flags & O_TMPFILE) == O_TMPFILE);
	out = put_number(out, OPEN_TYPE, file_type(file->mode, file->rdev));
	out = put_number(out, OPEN_DEVICE, file->device);
	out = put_number(out, OPEN_INODE, file->inode);
	return put_number(out, OPEN_HARD_LINKED, S_ISREG(file->mode) && file->links > 1);
}

static __u8 *put_event(__u8 *out, const struct open *open, __u64 clock_offset)
{
	__u64 time = open->header.time + clock_offset;
	__u8 *event = out = begin_field(out, BATCH_EVENTS);

	*out++ = EVENT_TIME << 3 | FIXED64;
	out = mempcpy(out, &time, sizeof(time));
	out = put_number(out, EVENT_PROCESS, open->header.process);
	out = put_number(out, EVENT_PID, open->header.pid);
	out = put_number(out, EVENT_STEP, open->header.step);
	out = put_number(out, EVENT_ERROR, open->header.error & 0xfff);
	__u8 *body = begin_field(out, EVENT_OPEN);

	out = put_open(body, open);
	end_field(body, out);
	end_field(event, out);
	return out;
}

/* Returns where the blob's bytes are, or NULL if it does not fit before `end`. Moves `at` past it. */
static const char *take_blob(struct blob *blob, const char **at, const char *end)
{
	if (end - *at < (long)sizeof(*blob))
		return NULL;
	memcpy(blob, *at, sizeof(*blob));
	const char *bytes = *at + sizeof(*blob);

	if (blob->size > MAX_BLOB_BYTES || blob->size > end - bytes)
		return NULL;
	*at = bytes + blob->size;
	return bytes;
}

static int read_open(struct open *open, const char *record)
{
	const char *at = record + sizeof(open->header) + sizeof(open->file), *end = record + open->header.size;

	if (open->header.size < sizeof(open->header) + sizeof(open->file))
		return 0;
	memcpy(&open->file, record + sizeof(open->header), sizeof(open->file));
	if (!(open->path_bytes = take_blob(&open->path, &at, end)))
		return 0;
	return open->header.kind == KIND_OPEN || (open->given_bytes = take_blob(&open->given, &at, end));
}

/* A record that Python must see, and how many opens there were up to and including it. */
struct other {
	__u32 offset;
	__u32 opens;
};

/*
 * An event is never longer than its record, so `wire` needs `size` bytes, and `others` a place for each header that
 * would fit. Returns the number of others, or -1 if the records' sizes do not add up.
 */
long encode_opens(const char *records, size_t size, __u64 clock_offset, __u8 *wire, size_t *wire_size,
		  struct other *others)
{
	__u8 *out = wire;
	__u32 opens = 0;
	long count = 0;
	struct open open;

	for (size_t offset = 0; offset < size; offset += open.header.size) {
		if (size - offset < sizeof(open.header))
			return -1;
		memcpy(&open.header, records + offset, sizeof(open.header));
		if (open.header.size < sizeof(open.header) || open.header.size > size - offset)
			return -1;
		if (open.header.kind == KIND_OPEN || open.header.kind == KIND_FAILED_OPEN) {
			if (!read_open(&open, records + offset))
				return -1;
			out = put_event(out, &open, clock_offset);
			opens++;
		}
		if (open.header.kind != KIND_OPEN)
			others[count++] = (struct other){offset, opens};
	}
	*wire_size = out - wire;
	return count;
}
