/*
 * Turns the commonest records straight into a serialized observer.v1.Batch. It takes two passes over the records.
 * find_questions() lists the records that Python must see, and encode_events() then writes every event, with Python's
 * answers in their places. Python can decode each of these records too, and a test checks that the two agree.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>

#include "events.h"

/* What a record needs. All but the last are questions for Python, and encoder.py has the same numbers. */
enum need {
	NEEDS_DECODING,
	NEEDS_ABSENT_PATH,
	NEEDS_REFUSED_PATH,
	NEEDS_UNLINKED_PATH,
	NEEDS_REMOVED_FOLDER,
	NEEDS_MADE_FOLDER,
	NEEDS_LINKED_PATHS,
	NEEDS_RENAMED_PATHS,
	NEEDS_NOTHING,
};

/* Moves `at` past a blob, if all of that is before `end`. */
static int take_blob(struct text *text, const char **at, const char *end)
{
	struct blob blob;

	if (end - *at < (long)sizeof(blob))
		return 0;
	memcpy(&blob, *at, sizeof(blob));
	*text = (struct text){*at + sizeof(blob), blob.size, blob.state, blob.skip};
	if (blob.size > end - text->bytes)
		return 0;
	*at = text->bytes + blob.size;
	return 1;
}

/* Copies the body. Returns where the blobs begin, or NULL if the record is too short. */
static const char *take_body(struct parts *parts, const char *record, size_t body_size)
{
	if (parts->header.size - sizeof(struct header) < body_size)
		return NULL;
	memcpy(&parts->body, record + sizeof(struct header), body_size);
	return record + sizeof(struct header) + body_size;
}

/* Takes the body and one blob. Tells whether the record has both. */
static int take_parts(struct parts *parts, const char *record, size_t body_size)
{
	const char *at = take_body(parts, record, body_size);

	return at && take_blob(parts->blobs, &at, record + parts->header.size) && parts->blobs->state < BLOB_VIEW;
}

static int is_ordinary(const struct text *text)
{
	return text->state == BLOB_WHOLE && !text->skip && !memchr(text->bytes, 0, text->size);
}

/* A view's root is often a tmpfs of its own. Names can be followed from there, as place_of() in record.py says. */
static void admit_private_folder(struct text *folder)
{
	static const char prefix[] = "/private:";

	if (folder->state == BLOB_ANONYMOUS && folder->size >= strlen(prefix) &&
	    !memcmp(folder->bytes, prefix, strlen(prefix)))
		*folder = (struct text){folder->bytes + 1, folder->size - 1, BLOB_WHOLE, folder->skip};
}

/* Takes the body and the names. Tells whether those are whole and ordinary. */
static int take_names(struct parts *parts, const char *record, size_t body_size, int names)
{
	const char *at = take_body(parts, record, body_size), *end = record + parts->header.size;

	for (int index = 0; index < names; index++) {
		struct text *view = &parts->views[index], *folder = &parts->blobs[2 * index], *string = folder + 1;

		view->size = 0;
		if (!at || !take_blob(folder, &at, end))
			return 0;
		if (folder->state == BLOB_VIEW) {
			*view = *folder;
			if (view->size != sizeof(struct view_blob) || !take_blob(folder, &at, end))
				return 0;
			admit_private_folder(folder);
		}
		if (!take_blob(string, &at, end) || !is_ordinary(folder) || !is_ordinary(string))
			return 0;
	}
	return 1;
}

static enum need read_call(struct parts *parts, const char *record, const struct call_table *calls)
{
	const struct header *header = &parts->header;
	enum meaning meaning = header->call < CALL_IDS ? calls->meanings[header->call] : MEANS_OTHER;

	if (meaning == MEANS_WRITE && take_parts(parts, record, sizeof(struct call_record)))
		return NEEDS_NOTHING;
	if (meaning < MEANS_UNLINK || header->error || !header->pid ||
	    !take_names(parts, record, sizeof(struct call_record), meaning >= MEANS_LINK ? 2 : 1))
		return NEEDS_DECODING;
	if (meaning == MEANS_LINK)
		return flags_of(parts, calls) & AT_SYMLINK_FOLLOW ? NEEDS_DECODING : NEEDS_LINKED_PATHS;
	if (meaning == MEANS_RENAME)
		return flags_of(parts, calls) & RENAME_EXCHANGE ? NEEDS_DECODING : NEEDS_RENAMED_PATHS;
	if (meaning == MEANS_MKDIR)
		return NEEDS_MADE_FOLDER;
	return removes_folder(parts, calls) ? NEEDS_REMOVED_FOLDER : NEEDS_UNLINKED_PATH;
}

/* Fills `parts`, whose header is there already. Python gets whatever is unusual or malformed. */
static enum need read_record(struct parts *parts, const char *record, const struct call_table *calls)
{
	switch (parts->header.kind) {
	case KIND_OPEN:
		return take_parts(parts, record, sizeof(struct open_record)) ? NEEDS_NOTHING : NEEDS_DECODING;
	case KIND_FAILED_OPEN:
		if (!take_names(parts, record, sizeof(struct open_record), 1))
			return NEEDS_DECODING;
		return parts->header.error == ENOENT ? NEEDS_ABSENT_PATH : NEEDS_REFUSED_PATH;
	case KIND_COUNTS:
		return take_parts(parts, record, 0) && has_only_known_calls(parts->blobs) ? NEEDS_NOTHING
											  : NEEDS_DECODING;
	case KIND_CALL:
		return read_call(parts, record, calls);
	}
	return NEEDS_DECODING;
}

/* Writes the key of a name's folder, as folder_key() in folders.py does, and then its last part. A NUL ends each. */
static __u8 *put_name(__u8 *out, const struct parts *parts, int index)
{
	const struct text *view = &parts->views[index], *directory = &parts->blobs[2 * index], *string = directory + 1;
	const char *slash = memrchr(string->bytes, '/', string->size);
	size_t folder_size = slash ? slash + 1 - string->bytes : 0;

	if (view->size)
		*out++ = '@';
	for (size_t at = 0; at < view->size; at++) {
		*out++ = "0123456789abcdef"[(__u8)view->bytes[at] >> 4];
		*out++ = "0123456789abcdef"[view->bytes[at] & 0xf];
	}
	out = put_raw(put_raw(out, directory->bytes, directory->size), "//", 2);
	out = put_raw(put_raw(out, string->bytes, folder_size), "", 1);
	return put_raw(put_raw(out, string->bytes + folder_size, string->size - folder_size), "", 1);
}

struct question {
	__u32 need;
	__u32 offset;
};

struct totals {
	size_t questions;
	size_t names_size;
	size_t wire_size; /* enough for the events, apart from Python's answers */
};

/*
 * `questions` needs a place for each header that would fit in `size` bytes, and `names` needs `size` bytes. Each
 * question has two strings there, or four if its call has two names. Returns 0 if the records' sizes do not add up.
 */
int find_questions(const char *records, size_t size, const struct call_table *calls, struct question *questions,
		   __u8 *names, struct totals *found)
{
	__u8 *out = names;
	struct parts parts;

	*found = (struct totals){0};
	for (size_t offset = 0; offset < size; offset += parts.header.size) {
		if (size - offset < sizeof(parts.header))
			return 0;
		memcpy(&parts.header, records + offset, sizeof(parts.header));
		if (parts.header.size < sizeof(parts.header) || parts.header.size > size - offset)
			return 0;
		enum need need = read_record(&parts, records + offset, calls);

		found->wire_size += most_event_bytes(&parts.header);
		if (need == NEEDS_NOTHING)
			continue;
		questions[found->questions++] = (struct question){need, offset};
		out = need == NEEDS_DECODING ? put_raw(out, "\0", 2) : put_name(out, &parts, 0);
		if (need >= NEEDS_LINKED_PATHS)
			out = put_name(out, &parts, 1);
	}
	found->names_size = out - names;
	return 1;
}

/*
 * find_questions() must have accepted the records. An answer is a PathSource in one byte and then the path, twice
 * with a NUL between for two names. Or else it is a zero and then serialized events that take the record's place.
 * Returns the size of the Batch.
 */
size_t encode_events(const char *records, size_t size, const struct call_table *calls, __u64 clock_offset,
		     const char *answers, const __u32 *answer_sizes, __u8 *wire)
{
	__u8 *out = wire;
	struct parts parts;

	for (size_t offset = 0; offset < size; offset += parts.header.size) {
		memcpy(&parts.header, records + offset, sizeof(parts.header));
		if (read_record(&parts, records + offset, calls) == NEEDS_NOTHING) {
			out = put_event(out, &parts, kernel_path(parts.blobs), calls, clock_offset);
			continue;
		}
		struct place answer = {answers + 1, *answer_sizes - 1, (__u8)*answers};

		answers += *answer_sizes++;
		out = answer.source ? put_event(out, &parts, answer, calls, clock_offset)
				    : put_raw(out, answer.bytes, answer.size);
	}
	return out - wire;
}
