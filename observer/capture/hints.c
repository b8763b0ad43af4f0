/* Finds where a secret could begin in serialized events, so that Python need not read the rest. */
#include <linux/types.h>
#include <stddef.h>
#include <string.h>

#define HINT_BYTES 16

/* redaction.py fills this. */
struct hint_table {
	__u8 firsts[1 << 16];	     /* by the first two bytes: 1 + the index of the first hint that has them, or 0 */
	char hints[256][HINT_BYTES]; /* sorted, each ended by a NUL, and an empty one last */
};

static int has_hint(const struct hint_table *table, const char (*hint)[HINT_BYTES], const char *text, size_t size)
{
	for (; hint < table->hints + 256 && (*hint)[0] == text[0] && (*hint)[1] == text[1]; hint++) {
		size_t length = 2;

		while (length < HINT_BYTES - 1 && length < size && (*hint)[length] && (*hint)[length] == text[length])
			length++;
		if (!(*hint)[length])
			return 1;
	}
	return 0;
}

/* A secret has at least 11 bytes with what begins it, and no slash. This rules out folders such as /task-12/. */
static int has_room(const char *text, size_t size)
{
	return text[0] == ':' || (size >= 11 && !memchr(text, '/', 11));
}

/* Returns the offset of the first hint at or after `from`, or `size` if there is none. */
size_t find_hint(const char *data, size_t size, size_t from, const struct hint_table *table)
{
	for (size_t at = from; at + 2 < size; at++) {
		__u16 pair;

		memcpy(&pair, data + at, sizeof(pair));
		__u8 first = table->firsts[pair];

		if (first && has_hint(table, table->hints + first - 1, data + at, size - at) &&
		    has_room(data + at, size - at))
			return at;
	}
	return size;
}
