/*
 * Damages records at random and gives them to encode.c, then damages the result and gives that to hints.c and
 * numbering.c. Every buffer has exactly the promised size, so a sanitizer sees any access past it.
 *
 * Usage: fuzz TABLES ROUNDS < batches, where each batch has a size of four bytes before it.
 */
#include "encode.c"
#include "hints.c"
#include "numbering.c"

#include <assert.h>
#include <stdlib.h>

static struct call_table calls;
static struct hint_table hints;
static size_t encoded, numbered;

static void *damaged_copy(const void *bytes, size_t *size, int faults)
{
	if (faults && *size && rand() % 8 == 0)
		*size = rand() % *size;
	__u8 *copy = memcpy(malloc(*size), bytes, *size);

	while (*size && faults--)
		copy[rand() % *size] = rand() % 2 ? rand() : rand() % 24;
	return copy;
}

static void number(const __u8 *whole, size_t size, int faults)
{
	__u8 *wire = damaged_copy(whole, &size, faults);
	long count = count_events(wire, size);

	assert(faults || count >= 0);
	for (size_t at = 0; at < size; at++)
		at = find_hint((const char *)wire, size, at, &hints);
	if (count >= 0) {
		__u8 *output = malloc(size + 21 * count);

		number_events(wire, size, ~0ULL - count, rand() % 2, output, (__u64[2]){0});
		numbered++;
		free(output);
	}
	free(wire);
}

/* Answers each question with no events, or with a path of random bytes. */
static void encode(const char *records, size_t size, const struct question *questions, const struct totals *found)
{
	__u32 *sizes = malloc(found->questions * sizeof(*sizes));
	size_t total = 0;

	for (size_t index = 0; index < found->questions; index++)
		total += sizes[index] = questions[index].need == NEEDS_DECODING ? 1 : 1 + rand() % 300;
	char *answers = malloc(total), *at = answers;
	__u8 *wire = malloc(found->wire_size + total);

	for (size_t index = 0; index < total; index++)
		answers[index] = rand();
	for (size_t index = 0; index < found->questions; at += sizes[index++])
		*at = questions[index].need != NEEDS_DECODING;
	size_t wire_size = encode_events(records, size, &calls, rand(), answers, sizes, wire);

	encoded++;
	number(wire, wire_size, 0);
	number(wire, wire_size, 3);
	free(sizes), free(answers), free(wire);
}

static void try(const char *whole, size_t size)
{
	char *records = damaged_copy(whole, &size, rand() % 8);
	struct question *questions = malloc(size / sizeof(struct header) * sizeof(*questions));
	__u8 *names = malloc(size);
	struct totals found;

	if (find_questions(records, size, &calls, questions, names, &found))
		encode(records, size, questions, &found);
	free(records), free(questions), free(names);
}

int main(int argc, char **argv)
{
	static char batch[1 << 16];
	FILE *table = fopen(argv[1], "rb");
	__u32 size;

	assert(fread(&calls, sizeof(calls), 1, table) == 1);
	assert(fread(&hints, sizeof(hints), 1, table) == 1 && fgetc(table) == EOF);
	fclose(table);
	while (fread(&size, sizeof(size), 1, stdin) && size <= sizeof(batch) && fread(batch, size, 1, stdin))
		for (int round = atoi(argv[2]); round; round--)
			try(batch, size);
	printf("%zu %zu\n", encoded, numbered);
	return 0;
}
