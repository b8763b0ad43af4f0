/* Finding the data and the address in the arguments of a read, write, send or receive. */
#pragma once
#include "emit.h"

#define MAX_IOVECS 16

static __always_inline __u64 word_bytes(struct thread *thread)
{
	return thread->call.id >= MAX_SYSCALLS ? 4 : 8;
}

/* The `index`th pointer-sized field of a structure in the caller's memory. */
static __always_inline __u64 user_word(struct thread *thread, __u64 address, __u64 index)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)address + index * word_bytes(thread));
	return word_bytes(thread) == 4 ? (__u32)word : word;
}

enum msghdr_word { MSG_NAME, MSG_NAMELEN, MSG_IOV, MSG_IOVLEN, MMSG_LEN = 7, MMSG_WORDS };

/* Fills thread->message with the call's `index`th message. Only FORM_MESSAGES has more than one. */
SHARED int find_message(struct thread *thread, __u32 index)
{
	if (!thread)
		return 0;
	struct call *call = &thread->call;
	struct message *message = &thread->message;
	__u64 header = call->args[1] + index * MMSG_WORDS * word_bytes(thread);
	enum form form = call->spec.form;

	/* What a failed send offered still shows what it tried. */
	*message = (struct message){.limit = call->error ? PATH_MAX : call->result};
	if (form == FORM_MESSAGE || form == FORM_MESSAGES) {
		message->address = user_word(thread, header, MSG_NAME);
		message->address_size = user_word(thread, header, MSG_NAMELEN);
		message->data = user_word(thread, header, MSG_IOV);
		message->length = user_word(thread, header, MSG_IOVLEN);
		message->is_vector = true;
		if (form == FORM_MESSAGES && !call->error)
			message->limit = (__u32)user_word(thread, header, MMSG_LEN);
	} else if (form != FORM_HIDDEN) {
		message->data = call->args[1];
		message->length = call->args[2];
		message->is_vector = form == FORM_VECTOR;
		if (form == FORM_ADDRESSED) {
			message->address = call->args[4];
			message->address_size = call->args[5];
		}
	}
	return 0;
}

struct gathering {
	struct thread *thread;
	struct draft *draft;
};

static long add_iovec(__u32 index, struct gathering *gathering)
{
	struct thread *thread = gathering->thread;
	struct message *message = &thread->message;
	__u64 size = user_word(thread, message->data, 2 * index + 1);

	if (size > message->limit)
		size = message->limit;
	if (size)
		add_bytes(gathering->draft, user_word(thread, message->data, 2 * index), size, USER);
	message->limit -= size;
	return !message->limit;
}

/* Adds up to PATH_MAX bytes of thread->message, as one blob for each of the caller's buffers. */
static __always_inline int add_message(struct draft *draft, struct thread *thread)
{
	if (!draft || !thread)
		return 0;
	struct message *message = &thread->message;
	struct gathering gathering = {thread, draft};

	if (message->limit > PATH_MAX)
		message->limit = PATH_MAX;
	if (message->is_vector)
		return bpf_loop(message->length < MAX_IOVECS ? message->length : MAX_IOVECS, add_iovec, &gathering, 0);
	return add_bytes(draft, message->data, message->length < message->limit ? message->length : message->limit,
			 USER);
}
