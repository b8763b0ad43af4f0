/* Numbers the events of a serialized Batch, without parsing more than the start of each. */
#include "wire.h"

#define TIME_FIELD_BYTES (1 + sizeof(__u64))
#define MAX_LENGTH_BYTES 5

/* Returns where the event at `at` starts and sets its size, or returns NULL if no whole event is there. */
static const __u8 *take_event(const __u8 *at, const __u8 *end, size_t *size)
{
	if (*at++ != (BATCH_EVENTS << 3 | DELIMITED))
		return NULL;
	*size = 0;
	for (int index = 0; index < MAX_LENGTH_BYTES && at < end; index++) {
		*size |= (size_t)(*at & 0x7f) << 7 * index;
		if (!(*at++ & 0x80))
			return *size <= (size_t)(end - at) ? at : NULL;
	}
	return NULL;
}

/* Returns the number of events, or -1 if `wire` is not a Batch of events that have no `seq`. */
long count_events(const __u8 *wire, size_t wire_size)
{
	long count = 0;
	size_t size;

	for (const __u8 *at = wire, *end = wire + wire_size; at < end; at += size, count++)
		if (!(at = take_event(at, end, &size)) || (size && *at == (EVENT_SEQ << 3 | VARINT)))
			return -1;
	return count;
}

/*
 * Gives each event its `seq`, and raises a time that is earlier than `latest` or than the event before. count_events()
 * must have accepted `wire`, and `output` needs 21 more bytes for each event. Returns the size of the output,
 * and puts the first and the last event's time in `times`.
 */
size_t number_events(const __u8 *wire, size_t wire_size, __u64 seq, __u64 latest, __u8 *output, __u64 times[2])
{
	__u8 *out = output;
	size_t size;

	for (const __u8 *at = wire, *end = wire + wire_size; at < end; at += size, seq++) {
		__u64 time = 0;

		at = take_event(at, end, &size);
		if (size >= TIME_FIELD_BYTES && *at == (EVENT_TIME << 3 | FIXED64)) {
			memcpy(&time, at + 1, sizeof(time));
			at += TIME_FIELD_BYTES;
			size -= TIME_FIELD_BYTES;
		}
		if (time > latest)
			latest = time;
		if (out == output)
			times[0] = latest;
		times[1] = latest;
		out = put_tag(out, BATCH_EVENTS, DELIMITED);
		out = put_varint(out, (seq ? 1 + varint_size(seq) : 0) + (latest ? TIME_FIELD_BYTES : 0) + size);
		out = put_raw(put_time(put_number(out, EVENT_SEQ, seq), latest), at, size);
	}
	return out - output;
}
