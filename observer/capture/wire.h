/* Protocol Buffers' wire format, written as the library's deterministic serializer writes it. */
#pragma once
#include <stddef.h>
#include <string.h>

#include "records.h"

enum wire_type { VARINT = 0, FIXED64 = 1, DELIMITED = 2 };

/* Field numbers of Batch and of Event's envelope, from events.proto. */
enum { BATCH_EVENTS = 1 };
enum { EVENT_SEQ = 1, EVENT_TIME, EVENT_PROCESS, EVENT_PID, EVENT_STEP, EVENT_ERROR };

static inline size_t varint_size(__u64 value)
{
	return (63 - __builtin_clzll(value | 1)) / 7 + 1;
}

static inline __u8 *put_varint(__u8 *out, __u64 value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	return out;
}

static inline __u8 *put_tag(__u8 *out, unsigned field, enum wire_type type)
{
	return put_varint(out, field << 3 | type);
}

static inline __u8 *put_raw(__u8 *out, const void *bytes, size_t size)
{
	return (__u8 *)memcpy(out, bytes, size) + size;
}

/* A zero is left out, as protobuf does for every field without presence. */
static inline __u8 *put_number(__u8 *out, unsigned field, __u64 value)
{
	return value ? put_varint(put_tag(out, field, VARINT), value) : out;
}

static inline __u8 *put_bytes(__u8 *out, unsigned field, const void *bytes, size_t size)
{
	return size ? put_raw(put_varint(put_tag(out, field, DELIMITED), size), bytes, size) : out;
}

static inline __u8 *put_time(__u8 *out, __u64 time)
{
	return time ? put_raw(put_tag(out, EVENT_TIME, FIXED64), &time, sizeof(time)) : out;
}

/* Leaves one byte for the field's length, which end_field() fills in. Returns where the contents start. */
static inline __u8 *begin_field(__u8 *out, unsigned field)
{
	return put_tag(out, field, DELIMITED) + 1;
}

/* Moves the contents up if their length takes more than one byte. Returns their new end. */
static inline __u8 *end_field(__u8 *start, __u8 *end)
{
	size_t size = end - start, extra = varint_size(size) - 1;

	if (extra)
		memmove(start + extra, start, size);
	put_varint(start - 1, size);
	return end + extra;
}
