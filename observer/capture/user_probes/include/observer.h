/*
 * For probes given to `observer run|watch|daemon --probe`. docs/custom-probes.md is the manual.
 * Only observer_in_sandbox(), observer_emit() and struct observer_event are for you to use.
 */
#pragma once
#include "observer_layout.h"

/* The helper process inherits the observer's maps, and helper.py defines each OBSERVER_ constant. */
#define OBSERVER_MAP(name) ((void *)bpf_pseudo_fd(BPF_PSEUDO_MAP_FD, OBSERVER_##name##_FD))

static __always_inline struct observer_identity *observer_current_process(void)
{
	__u32 tgid = bpf_get_current_pid_tgid() >> 32;

	return bpf_map_lookup_elem(OBSERVER_MAP(PROCESSES), &tgid);
}

static __always_inline struct observer_sandbox *observer_sandbox_of(struct observer_identity *who)
{
	__u64 id = who->sandbox;
	struct observer_sandbox *sandbox = bpf_map_lookup_elem(OBSERVER_MAP(SANDBOXES), &id);

	return sandbox && !sandbox->muted ? sandbox : NULL;
}

/* Whether the current task is in an observed sandbox. A probe fires for the whole host, so ask this first. */
static __always_inline bool observer_in_sandbox(void)
{
	struct observer_identity *who = observer_current_process();

	return who && observer_sandbox_of(who);
}

/* Records an event of the current task, or nothing if that is not observed. The ring is shared as in probes/emit.h. */
static __always_inline void observer_emit(struct observer_event *event)
{
	struct observer_identity *who = observer_current_process();

	if (!who)
		return;
	struct observer_sandbox *sandbox = observer_sandbox_of(who);

	if (!sandbox)
		return;
	__u64 used = bpf_ringbuf_query(OBSERVER_MAP(RING), BPF_RB_AVAIL_DATA);
	__u64 wakeup = used > OBSERVER_RING_BYTES / 8 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;

	event->_header = (struct observer_header){
		.sandbox = who->sandbox,
		.time = bpf_ktime_get_boot_ns(),
		.size = sizeof(*event),
		.process = who->process,
		.pid = who->pid,
		.step = who->step,
		.kind = OBSERVER_KIND_USER,
	};
	if (OBSERVER_MINOR <= sandbox->shed ||
	    (__s64)sandbox->backlog > (__s64)(OBSERVER_MINOR * (OBSERVER_RING_BYTES - used)) ||
	    bpf_ringbuf_output(OBSERVER_MAP(RING), event, sizeof(*event), wakeup))
		__sync_fetch_and_add(&sandbox->lost, 1);
	else
		__sync_fetch_and_add(&sandbox->backlog, sizeof(*event));
}
