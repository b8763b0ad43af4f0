/* Empties the kernel's ring. It is in C for the memory barriers, and for speed. */
#include <linux/bpf.h>
#include <stddef.h>
#include <string.h>

#include "records.h"

struct ring {
	unsigned long *consumer;
	const unsigned long *producer;
	const char *data; /* mapped twice in a row, so no record wraps */
	size_t size;
};

/* One sandbox's records in the output. */
struct span {
	__u64 sandbox;
	size_t start;
	size_t end;
};

/* The record at `position`, or NULL while a probe still writes it. Moves `position` past it. */
static const struct header *next_record(const struct ring *ring, unsigned long *position)
{
	const char *entry = ring->data + (*position & (ring->size - 1));
	__u32 length = __atomic_load_n((const __u32 *)entry, __ATOMIC_ACQUIRE);

	if (length & BPF_RINGBUF_BUSY_BIT)
		return NULL;
	*position += (BPF_RINGBUF_HDR_SZ + length + 7) & ~7UL;
	return (const struct header *)(entry + BPF_RINGBUF_HDR_SZ);
}

static size_t find_span(const struct span *spans, size_t count, __u64 sandbox)
{
	size_t index = 0;

	while (index < count && spans[index].sandbox != sandbox)
		index++;
	return index;
}

/* Moves as many records as fit to `output`, grouped by sandbox and in order within each. Returns the spans used. */
size_t drain_ring(const struct ring *ring, char *output, size_t capacity, struct span *spans, size_t max_spans)
{
	unsigned long first = *ring->consumer, last = first;
	unsigned long produced = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
	size_t count = 0, total = 0;

	for (unsigned long position = first; position < produced; last = position) {
		const struct header *record = next_record(ring, &position);

		if (!record || total + record->size > capacity)
			break;
		size_t index = find_span(spans, count, record->sandbox);

		if (index == max_spans)
			break;
		if (index == count)
			spans[count++] = (struct span){.sandbox = record->sandbox};
		spans[index].end += record->size;
		total += record->size;
	}
	for (size_t index = 0, start = 0; index < count; index++) {
		size_t size = spans[index].end;

		spans[index].start = spans[index].end = start;
		start += size;
	}
	for (unsigned long position = first; position < last;) {
		const struct header *record = next_record(ring, &position);
		struct span *span = &spans[find_span(spans, count, record->sandbox)];

		memcpy(output + span->end, record, record->size);
		span->end += record->size;
	}
	__atomic_store_n(ring->consumer, last, __ATOMIC_RELEASE);
	return count;
}
