/* What a step does with the standard streams that it was given. */
#pragma once
#include "messages.h"

#define MAX_ACTIVITIES 8

/* Which of the step's streams an inode is, or -1. A terminal is all three. */
static __always_inline int stream_of(struct thread *thread, struct inode *inode)
{
	struct lineage *lineage = &thread->lineage;
	int fd;

	if (thread->call.spec.op == OP_READ)
		fd = 0;
	else
		fd = lineage->stream_inodes[1] == (__u64)inode ? 1 : 2;
	if (lineage->stream_inodes[fd] != (__u64)inode || lineage->stream_numbers[fd] != BPF_CORE_READ(inode, i_ino))
		return -1;
	return fd;
}

/* A long write is reported in pieces, each with the bytes that it stands for, until the step's allowance is spent. */
static long report_output(__u32 index, struct gathering *gathering)
{
	struct thread *thread = gathering->thread;
	struct draft *draft = gathering->draft;
	struct identity *who = &thread->lineage.who;
	struct seen_key key = {who->sandbox, who->step, .purpose = SEEN_OUTPUT};
	__u64 offset = (__u64)index * PATH_MAX, none = 0;

	bpf_map_update_elem(&seen, &key, &none, BPF_NOEXIST);
	__u64 *spent = bpf_map_lookup_elem(&seen, &key);

	if (!spent || *spent > settings.output_bytes || offset >= (__u64)thread->call.result)
		return 1;
	struct stream_record *record = (void *)draft->rest;
	struct message *message = &thread->message;

	draft->header.size = sizeof(*record);
	find_message(thread, 0);
	bool divisible = message->data && !message->is_vector;

	message->limit -= offset;
	message->data += offset;
	record->bytes = divisible && message->limit > PATH_MAX ? PATH_MAX : message->limit;
	__sync_fetch_and_add(spent, record->bytes);
	add_message(draft, thread);
	finish(draft, MINOR);
	return !divisible;
}

SHARED int capture_output(struct thread *thread, __u32 fd)
{
	struct draft *draft = draft_for(FOR_SYSCALL);

	if (!thread || !draft)
		return 0;
	struct stream_record *record = begin(draft, &thread->lineage.who, KIND_OUTPUT, sizeof(*record));
	struct gathering gathering = {thread, draft};

	record->fd = fd;
	return bpf_loop(settings.output_bytes / PATH_MAX + 1, report_output, &gathering, 0);
}

SHARED int on_stream(struct thread *thread, __u32 fd)
{
	if (!thread)
		return 0;
	struct call *call = &thread->call;
	enum activity activity = fd ? ACTIVITY_WROTE : ACTIVITY_READ;

	if (call->result > 0) {
		if (fd && settings.output_bytes)
			capture_output(thread, fd);
		if (activity == thread->last_activity || thread->activities >= MAX_ACTIVITIES)
			return 0;
		thread->last_activity = activity;
		thread->activities++;
	} else {
		bool ended = fd ? call->error == EPIPE : !call->error && call->args[2];

		if (!ended || thread->stream_ends >> fd & 1)
			return 0;
		thread->stream_ends |= 1 << fd;
		activity = fd ? ACTIVITY_BROKEN : ACTIVITY_END_OF_INPUT;
	}
	return EMIT(&thread->lineage.who, KIND_STREAM, MAJOR, stream_record, fd, activity, 0);
}
