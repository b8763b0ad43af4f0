/* Turns successful opens, by far the most common records, straight into the wire form of observer.v1.Batch. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>

#include "records.h"

#define FMODE_CREATED 0x100000

/* Field numbers and enum values of events.proto. */
enum {
	BATCH_EVENTS = 1
};
enum {
	EVENT_TIME = 2,
	EVENT_PROCESS,
	EVENT_PID,
	EVENT_STEP,
	EVENT_OPEN = 7
};
enum {
	OPEN_PATH = 1,
	OPEN_SOURCE,
	OPEN_READ,
	OPEN_WRITE,
	OPEN_CREATE,
	OPEN_CREATED,
	OPEN_TRUNCATE,
	OPEN_APPEND
};
enum {
	OPEN_TYPE = 9,
	OPEN_DEVICE,
	OPEN_INODE,
	OPEN_HARD_LINKED
};
enum {
	SOURCE_KERNEL = 1,
	SOURCE_TRUNCATED = 4,
	SOURCE_UNKNOWN,
	SOURCE_ANONYMOUS
};
enum {
	TYPE_FILE = 1,
	TYPE_DIRECTORY,
	TYPE_PIPE,
	TYPE_SOCKET,
	TYPE_TERMINAL,
	TYPE_DEVICE,
	TYPE_BLOCK,
	TYPE_SYMLINK
};
enum {
	TYPE_OTHER = 9
};
enum wire_type {
	VARINT = 0,
	FIXED64 = 1,
	DELIMITED = 2
};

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
	struct blob path;
};

static __u8 *put_open(__u8 *out, const struct open *open, const char *path)
{
	static const __u8 sources[] = {SOURCE_KERNEL, SOURCE_TRUNCATED, SOURCE_UNKNOWN, SOURCE_ANONYMOUS};
	const struct file_id *file = &open->file;
	unsigned flags = file->flags & O_PATH ? 0 : file->flags, access = flags & O_ACCMODE;
	unsigned hidden = open->path.state == BLOB_ANONYMOUS && open->path.size; /* a name needs no slash */
	__u8 *start = out = begin_field(out, OPEN_PATH);

	out = mempcpy(out, path + hidden, open->path.size - hidden);
	if (!open->path.size && open->path.state == BLOB_WHOLE)
		*out++ = '/';
	end_field(start, out);
	out = put_number(out, OPEN_SOURCE, sources[open->path.state & 3]);
	out = put_number(out, OPEN_READ, !(file->flags & O_PATH) && access != O_WRONLY);
	out = put_number(out, OPEN_WRITE, access != O_RDONLY);
	out = put_number(out, OPEN_CREATE, !!(flags & O_CREAT));
	out = put_number(out, OPEN_CREATED, file->fmode & FMODE_CREATED || (flags & O_TMPFILE) == O_TMPFILE);
	out = put_number(out, OPEN_TRUNCATE, !!(flags & O_TRUNC));
	out = put_number(out, OPEN_APPEND, !!(flags & O_APPEND));
	out = put_number(out, OPEN_TYPE, file_type(file->mode, file->rdev));
	out = put_number(out, OPEN_DEVICE, file->device);
	out = put_number(out, OPEN_INODE, file->inode);
	return put_number(out, OPEN_HARD_LINKED, S_ISREG(file->mode) && file->links > 1);
}

static __u8 *put_event(__u8 *out, const struct open *open, const char *path, __u64 clock_offset)
{
	__u64 time = open->header.time + clock_offset;
	__u8 *event = out = begin_field(out, BATCH_EVENTS);

	*out++ = EVENT_TIME << 3 | FIXED64;
	out = mempcpy(out, &time, sizeof(time));
	out = put_number(out, EVENT_PROCESS, open->header.process);
	out = put_number(out, EVENT_PID, open->header.pid);
	out = put_number(out, EVENT_STEP, open->header.step);
	__u8 *body = begin_field(out, EVENT_OPEN);

	out = put_open(body, open, path);
	end_field(body, out);
	end_field(event, out);
	return out;
}

/* A record that is left to Python, and how many opens came before it. */
struct other {
	__u32 offset;
	__u32 opens_before;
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
		size_t left = size - offset;

		if (left < sizeof(open.header))
			return -1;
		memcpy(&open, records + offset, left < sizeof(open) ? left : sizeof(open));
		if (open.header.size < sizeof(open.header) || open.header.size > left)
			return -1;
		if (open.header.kind != KIND_OPEN) {
			others[count++] = (struct other){offset, opens};
			continue;
		}
		if (open.header.size < sizeof(open) || open.header.size - sizeof(open) != open.path.size ||
		    open.path.size > MAX_BLOB_BYTES)
			return -1;
		out = put_event(out, &open, records + offset + sizeof(open), clock_offset);
		opens++;
	}
	*wire_size = out - wire;
	return count;
}
