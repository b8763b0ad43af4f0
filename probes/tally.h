/* What a thread counts instead of reporting: its system calls, repeats of one open, and how much of a file it read. */
#pragma once
#include "emit.h"

SHARED int flush_repeats(struct thread *thread)
{
	if (!thread || !thread->tally.repeats)
		return 0;
	/* EMIT counts one loss, but the record stood for this many opens. */
	if (!EMIT(&thread->lineage.who, KIND_REPEAT, MAJOR, repeat_record, thread->tally.repeated,
		  thread->tally.repeats)) {
		struct sandbox *sandbox = observed(thread->lineage.who.sandbox);

		if (sandbox)
			__sync_fetch_and_add(&sandbox->lost, thread->tally.repeats - 1);
	}
	thread->tally.repeats = 0;
	return 0;
}

/* Call this when the file is closed or the thread ends. Most files are read whole, and those cost no record. */
SHARED int flush_reading(struct thread *thread)
{
	if (!thread)
		return 0;
	struct reading *reading = &thread->reading;
	struct file_id *file = &thread->tally.repeated;

	if (reading->bytes && reading->bytes < reading->size / 2)
		EMIT(&thread->lineage.who, KIND_PARTIAL_READ, MINOR, partial_read_record, file->inode, file->device,
		     reading->bytes, reading->size);
	reading->size = 0;
	return 0;
}

struct counting {
	struct tally *tally;
	struct draft *draft;
};

static long move_count(__u32 index, struct counting *counting)
{
	struct tally *tally = counting->tally;
	struct draft *draft = counting->draft;
	__u64 number = index, used = draft->header.size;

	barrier_var(number);
	if (number >= MAX_SYSCALLS || used > DRAFT_BYTES - sizeof(struct count))
		return 1;
	if (!tally->calls[number])
		return 0;
	*(struct count *)&draft->rest[used] =
		(struct count){tally->first_call + number, tally->calls[number], tally->errors[number]};
	draft->header.size += sizeof(struct count);
	tally->calls[number] = tally->errors[number] = 0;
	return 0;
}

SHARED int flush_counts(struct thread *thread, __u32 drafter)
{
	struct draft *draft = draft_for(drafter);

	if (!thread || !draft)
		return 0;
	struct blob *blob = begin(draft, &thread->lineage.who, KIND_COUNTS, sizeof(*blob));
	struct counting counting = {&thread->tally, draft};

	bpf_loop(MAX_SYSCALLS, move_count, &counting, 0);
	blob->size = draft->header.size - sizeof(*blob);
	return blob->size ? finish(draft, MAJOR) : 0;
}

static __always_inline void count_call(struct thread *thread, __u32 first_call, __u32 number, bool failed)
{
	struct tally *tally = &thread->tally;

	if (first_call != tally->first_call) {
		flush_counts(thread, FOR_SYSCALL);
		tally->first_call = first_call;
	}
	if (failed)
		tally->errors[number]++;
	if (++tally->calls[number] == ~0U)
		flush_counts(thread, FOR_SYSCALL);
}
