/* io_uring is not followed, so each use of it is reported. */
#pragma once
#include "emit.h"

/* By process, since a ring's polling thread is never marked. User space knows which operations are harmless. */
static __always_inline int report_ring_use(__u8 opcode)
{
	struct process *process = process_of(bpf_get_current_task_btf());

	if (process)
		report_blindness(&process->who, BLIND_IO_URING, opcode);
	return 0;
}

SEC("tp_btf/io_uring_submit_req")
int on_ring_request(__u64 *ctx)
{
	return report_ring_use(((struct io_kiocb *)ctx[0])->opcode);
}

/* The same tracepoint, as it was named until Linux 6.4. */
SEC("tp_btf/io_uring_submit_sqe")
int on_ring_entry(__u64 *ctx)
{
	return report_ring_use(((struct io_kiocb *)ctx[0])->opcode);
}
