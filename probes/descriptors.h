/* A census of a process's descriptors, taken when they multiply faster than any sample could see. */
#pragma once
#include "steps.h"

#define MAX_CENSUS 65536

struct census {
	struct descriptors_record *record;
	__u32 *newest;
};

static long count_descriptor(__u32 fd, struct census *census)
{
	struct file *file = file_at(fd);
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	__u32 mode = BPF_CORE_READ(inode, i_mode) & S_IFMT;
	__u32 rdev = mode == S_IFCHR ? BPF_CORE_READ(inode, i_rdev) : 0;
	__u32 group = IS_TERMINAL(rdev) ? TERMINAL_GROUP : mode >> 12;

	if (file) {
		census->record->groups[group]++;
		census->newest[group] = fd;
	}
	return 0;
}

SHARED int take_census(struct thread *thread)
{
	struct draft *draft = draft_for(FOR_SYSCALL);

	if (!thread || !draft)
		return 0;
	struct descriptors_record *record = begin_call(draft, thread, KIND_DESCRIPTORS, sizeof(*record));
	struct census census = {record, (__u32 *)draft->path}; /* free until the path is added */
	__u32 slots = bpf_get_current_task_btf()->files->fdt->max_fds, largest = 0;

	bpf_loop(slots < MAX_CENSUS ? slots : MAX_CENSUS, count_descriptor, &census, 0);
	for (int group = 1; group < 16; group++)
		if (record->groups[group] > record->groups[largest])
			largest = group;
	add_file_path(draft, file_at(census.newest[largest]));
	return finish(draft, MAJOR);
}

/*
 * Call this after a call that may have made a descriptor. The lowest free descriptor passes a threshold only if all
 * those below it are open.
 */
SHARED int check_descriptors(struct thread *thread)
{
	if (!thread)
		return 0;
	struct lineage *lineage = &thread->lineage;
	__u32 lowest_free = bpf_get_current_task_btf()->files->next_fd;

	if (!thread->call.error && thread->call.spec.op != OP_FCNTL)
		thread->closes = thread->may_be_ending = 0;
	if (thread->call.error == EMFILE) {
		struct seen_key key = {lineage->who.sandbox, 0, lineage->who.process, .purpose = SEEN_FD_LIMIT};

		return is_news(&key, 0) ? take_census(thread) : 0;
	}
	if (thread->call.error || lowest_free < lineage->next_fd_alarm)
		return 0;
	lineage->next_fd_alarm = 2 * lowest_free;
	return take_census(thread);
}

/* Call this when a process writes its output. What it has closed by then was not just left to its shutdown. */
SHARED int check_closing(struct thread *thread)
{
	if (!thread)
		return 0;
	__u32 alarm = thread->lineage.next_fd_alarm;

	if (alarm == FIRST_FD_ALARM || alarm == thread->closing_checked_at)
		return 0;
	if (bpf_get_current_task_btf()->files->next_fd > alarm / 4)
		return 0;
	thread->closing_checked_at = alarm;
	return take_census(thread);
}

#define FIRST_CLOSES 16

/* Takes a census now and then while descriptors are closed in a row, since the process may end before any sample. */
static __always_inline int on_close(struct thread *thread)
{
	if (thread->call.error || thread->may_be_ending || ++thread->closes < FIRST_CLOSES)
		return 0;
	__u32 slots = bpf_get_current_task_btf()->files->fdt->max_fds;

	if (slots <= FIRST_FD_ALARM || thread->closes < slots / 16)
		return 0;
	thread->closes = 0;
	return take_census(thread);
}

#define SIGINT 2

/*
 * An interpreter's shutdown closes what the program leaked, and that must not pass for the program's own doing. Python
 * begins its shutdown by resetting SIGINT.
 */
static __always_inline int on_sigaction(struct thread *thread, __u64 signal, __u64 action)
{
	if (signal == SIGINT && action && thread->lineage.next_fd_alarm != FIRST_FD_ALARM)
		thread->may_be_ending = true;
	return 0;
}
