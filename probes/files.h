/* Opens, changes, locks and writes of files. */
#pragma once
#include "credentials.h"
#include "names.h"
#include "tally.h"

#define ARG(call, position) ((call)->args[(call)->spec.position & 7])

struct watched_key {
	__u32 bits;
	char path[WATCHED_BYTES];
};

/* The prefixes of the paths whose stat() is worth a record. */
MAP(watched, BPF_MAP_TYPE_LPM_TRIE, 1024, struct watched_key, __u8, BPF_F_NO_PREALLOC);

/* Hands a call to user space, with its names. `file` is that of its descriptor, where the identity matters. */
SHARED int report_call(struct thread *thread, __u64 detail, __u64 file, enum rank rank)
{
	struct draft *draft = draft_for(FOR_SYSCALL);

	if (!thread || !draft)
		return 0;
	struct call *call = &thread->call;
	struct call_record *record = begin_call(draft, thread, KIND_CALL, sizeof(*record));

	__builtin_memcpy(record->args, call->args, sizeof(record->args));
	record->result = call->result;
	record->detail = detail;
	if (call->spec.op == OP_PRIVILEGED || call->spec.op == OP_CLONE)
		record->own_user_namespace = in_own_user_namespace(observed(draft->header.sandbox));
	for (int fd = 0; fd < 3 && call->spec.op == OP_CHANGE; fd++) {
		struct file *standard = file_at(fd);

		record->streams |= is_plain_stream(BPF_CORE_READ(standard, f_inode)) << fd;
	}
	if (file)
		identify(&record->file, file);
	if (call->spec.fd != ARG_ZERO)
		add_name(draft, ARG(call, fd), ARG(call, path), USER);
	if (call->spec.new_fd != ARG_ZERO)
		add_name(draft, ARG(call, new_fd), ARG(call, new_path), USER);
	if (call->spec.form == FORM_MOUNT)
		add_string(draft, call->args[2], USER, 0);
	if (call->spec.form == FORM_MOUNT || call->spec.form == FORM_FILE_SYSTEM)
		add_string(draft, call->args[0], USER, 0);
	return finish(draft, rank);
}

/* Like report_call(), for a call that has names, which may need the caller's view. */
static __always_inline int report_named_call(struct thread *thread, __u64 detail, enum rank rank)
{
	report_view(draft_for(FOR_SYSCALL), &thread->lineage.who);
	return report_call(thread, detail, 0, rank);
}

static __always_inline __u64 flags_of(struct call *call)
{
	__u64 flags = ARG(call, flags);

	if (call->spec.form == FORM_INDIRECT)
		bpf_probe_read_user(&flags, sizeof(flags), (void *)ARG(call, flags));
	return flags;
}

static __always_inline void note_change(struct sandbox *sandbox)
{
	__sync_fetch_and_add(&sandbox->changes, 1);
}

static __always_inline struct seen_key write_key(struct thread *thread, struct file *file)
{
	struct identity *who = &thread->lineage.who;

	return (struct seen_key){who->sandbox, (__u64)file, who->process, .purpose = SEEN_WRITE};
}

/* Another thread can close or replace the descriptor before this runs. The threat model lists that limit. */
SHARED int on_open(struct thread *thread)
{
	struct sandbox *sandbox = thread ? observed(thread->lineage.who.sandbox) : NULL;
	struct draft *draft = draft_for(FOR_SYSCALL);

	if (!sandbox || !draft)
		return 0;
	struct call *call = &thread->call;
	/* Only creat() has no flags. */
	__u32 flags = call->spec.flags == ARG_ZERO ? O_WRONLY | O_CREAT | O_TRUNC : flags_of(call);

	if (call->error) {
		report_view(draft, &thread->lineage.who);
		struct open_record *attempt = begin_call(draft, thread, KIND_FAILED_OPEN, sizeof(*attempt));

		attempt->file.flags = flags;
		add_name(draft, ARG(call, fd), ARG(call, path), USER);
		return finish(draft, MINOR);
	}

	struct file *file = file_at(call->result);
	__u64 dentry = (__u64)BPF_CORE_READ(file, f_path.dentry);
	struct file_id *last = &thread->tally.repeated;

	thread->reading.size = 0;
	if (dentry && dentry == thread->last_dentry && sandbox->changes == thread->last_changes &&
	    flags == last->flags && BPF_CORE_READ(file, f_inode, i_ino) == last->inode) {
		thread->tally.repeats++;
		return 0;
	}
	flush_repeats(thread);
	thread->last_changes = sandbox->changes;

	struct open_record *open = begin_call(draft, thread, KIND_OPEN, sizeof(*open));

	identify(&open->file, (__u64)file);
	open->file.flags = flags; /* the file's own have lost O_CREAT and O_TRUNC */
	*last = open->file;
	if ((last->mode & S_IFMT) == S_IFREG && !(flags & O_ACCMODE))
		thread->reading = (struct reading){0, BPF_CORE_READ(file, f_inode, i_size), call->result};
	add_file_path(draft, file);
	thread->last_dentry = finish(draft, MAJOR) ? dentry : 0;
	if (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) {
		struct seen_key key = write_key(thread, file);

		bpf_map_delete_elem(&seen, &key);
		note_change(sandbox);
	}
	return 0;
}

SHARED int on_stat(struct thread *thread)
{
	struct watched_key key = {.bits = 8 * WATCHED_BYTES};

	if (!thread)
		return 0;
	bpf_probe_read_user_str(key.path, sizeof(key.path), (void *)ARG(&thread->call, path));
	return bpf_map_lookup_elem(&watched, &key) ? report_named_call(thread, 0, MINOR) : 0;
}

enum { F_SETLK = 6, F_SETLKW, F_SETLK64 = 13, F_SETLKW64, F_OFD_SETLK = 37, F_OFD_SETLKW };

static __always_inline void on_fcntl(struct thread *thread)
{
	__u64 *args = thread->call.args;
	__u32 command = args[1];
	__u16 type = 0;

	if (command != F_SETLK && command != F_SETLKW && command != F_SETLK64 && command != F_SETLKW64 &&
	    command != F_OFD_SETLK && command != F_OFD_SETLKW)
		return;
	bpf_probe_read_user(&type, sizeof(type), (void *)args[2]);
	report_call(thread, type, (__u64)file_at(args[0]), MINOR);
}

/* Programs try copy_file_range, splice or fsync on anything, and fall back when it does not apply. */
static __always_inline bool is_misuse(__u32 error)
{
	return error == EBADF || error == EXDEV || error == EINVAL || error == ESPIPE || error == EOPNOTSUPP ||
	       error == ENOSYS;
}

/* Reports a write only if its outcome differs from that of this process's last write to the same open file. */
SHARED int on_file_write(struct thread *thread, __u64 file_address)
{
	struct sandbox *sandbox = thread ? observed(thread->lineage.who.sandbox) : NULL;
	struct file *file = (void *)file_address;

	if (!sandbox || is_misuse(thread->call.error))
		return 0;
	struct call *call = &thread->call;
	__u64 requested = call->spec.op == OP_WRITE && call->spec.form == FORM_PLAIN ? call->args[2] : 0;
	__u64 outcome = call->error ?: (__u64)call->result < requested ? MAX_ERRNO : 0;
	struct seen_key key = write_key(thread, file);

	if (!is_news(&key, BPF_CORE_READ(file, f_inode, i_ino) ^ (__u64)sandbox->marks << 40 ^ outcome << 52))
		return 0;
	note_change(sandbox);
	return report_call(thread, requested, file_address, MAJOR);
}

/* A shared, writable mapping or a reflink changes a file with no write call. */
SHARED int on_unusual_write(struct thread *thread)
{
	if (!thread || thread->call.error)
		return 0;
	struct file *file = file_at(ARG(&thread->call, fd));

	thread->call.result = 0; /* the result is not a count of bytes */
	return (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFREG ? on_file_write(thread, (__u64)file) : 0;
}
