/* The names that callers give: a string, and the directory that it starts from. */
#pragma once
#include "scope.h"
#include "views.h"

/* Where a name starts, if not at a descriptor or at AT_FDCWD. */
enum { START_ROOT = -1000, START_PROGRAM };

#define PREFIX_AT(draft, at) (&(draft)->prefix[(at) & (PREFIX_BYTES / 2 - 1)])

/* Moves `at` past `text`, if the prefix has that there. */
#define SKIP(draft, at, text) (matches(PREFIX_AT(draft, at), text, sizeof(text) - 1) ? (at) += sizeof(text) - 1 : 0)

static __always_inline bool matches(const char *prefix, const char *text, int size)
{
	__u8 difference = 0;

#pragma unroll
	for (int i = 0; i < size; i++)
		difference |= prefix[i] ^ text[i];
	return !difference;
}

/* Returns where the number at `at` ends << 32 | its value, or 0 if no number is there. */
SHARED __u64 number_at(struct draft *draft, __u64 at)
{
	__u32 value = 0;

	for (int digits = 0; draft && digits < 9; digits++, at++) {
		char next = *PREFIX_AT(draft, at);

		if (next < '0' || next > '9')
			return digits ? at << 32 | value : 0;
		value = value * 10 + next - '0';
	}
	return 0;
}

/* Returns the length of a prefix that is the caller's own folder in /proc, by any of its names, or 0. */
static __always_inline __u64 own_folder_in_proc(struct draft *draft)
{
	struct sandbox *sandbox = observed(draft->header.sandbox);
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 at = 0, number;

	if (!sandbox || !SKIP(draft, at, "/proc/"))
		return 0;
	if (SKIP(draft, at, "thread-self"))
		return at;
	/* In a nested PID namespace, a number depends on which procfs is mounted. */
	__u32 level = task->thread_pid->level;
	bool has_one_number = level == sandbox->pid_level;

	if (!SKIP(draft, at, "self")) {
		number = number_at(draft, at);
		if (!has_one_number || (__u32)number != pid_at(task, level, 0))
			return 0;
		at = number >> 32;
	}
	if (!SKIP(draft, at, "/task/"))
		return at;
	struct upid *thread_id = upid_at(BPF_CORE_READ(task, thread_pid), level);

	number = number_at(draft, at);
	return has_one_number && (int)number == BPF_CORE_READ(thread_id, nr) ? number >> 32 : 0;
}

/*
 * Only the kernel knows where /dev/stdin, /dev/fd/N and the caller's own links in /proc lead. Returns the length of
 * such a link at the start of draft->prefix << 32 | where it leads, or 0.
 */
SHARED __u64 descriptor_prefix(struct draft *draft)
{
	__u64 at = 0;
	__u32 start;

	if (!draft || (!SKIP(draft, at, "/dev") && !(at = own_folder_in_proc(draft))))
		return 0;
	bool in_dev = at == sizeof("/dev") - 1;

	if (SKIP(draft, at, "/fd/")) {
		__u64 number = number_at(draft, at);

		at = number >> 32;
		start = number;
	} else if (in_dev && SKIP(draft, at, "/stdin")) {
		start = 0;
	} else if (in_dev && SKIP(draft, at, "/stdout")) {
		start = 1;
	} else if (in_dev && SKIP(draft, at, "/stderr")) {
		start = 2;
	} else if (!in_dev && SKIP(draft, at, "/cwd")) {
		start = AT_FDCWD;
	} else if (!in_dev && SKIP(draft, at, "/exe")) {
		start = START_PROGRAM;
	} else {
		return 0;
	}
	char next = *PREFIX_AT(draft, at);

	return at && (!next || next == '/') ? at << 32 | start : 0;
}

static __always_inline struct path *path_of_start(int start)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	if (start == START_ROOT)
		return TASK_PATH(root);
	if (start == AT_FDCWD)
		return TASK_PATH(pwd);
	return path_of_file(start == START_PROGRAM ? BPF_CORE_READ(task, mm, exe_file) : file_at(start));
}

/* Adds the path of draft->start. If a name from there passes through foreign mounts, its view comes first. */
static __always_inline void add_start(struct draft *draft, bool has_name)
{
	struct sandbox *sandbox = has_name ? observed(draft->header.sandbox) : NULL;
	struct path *path = path_of_start(draft->start);
	struct mount *mount = path ? MOUNT_OF(BPF_CORE_READ(path, mnt)) : NULL;
	bool foreign = sandbox && mount && is_foreign(mount, sandbox);
	struct blob *blob = sandbox && (foreign || draft->view) ? open_blob(draft) : NULL;

	if (blob) {
		*(struct view_blob *)(blob + 1) =
			(struct view_blob){draft->view, foreign ? BPF_CORE_READ(mount, mnt_id) : NO_MOUNT, 0};
		close_blob(draft, blob, sizeof(struct view_blob), BLOB_VIEW);
	}
	add_path(draft, (__u64)mount, path ? (__u64)BPF_CORE_READ(path, dentry) : 0);
}

/* Adds a blob with a string, or an empty one for NULL. */
static __always_inline void add_string(struct draft *draft, __u64 string, enum space space, __u16 skip)
{
	struct blob *blob = open_blob(draft);
	long size = 1;

	if (!blob)
		return;
	if (string && space == USER)
		size = bpf_probe_read_user_str(blob + 1, PATH_MAX, (void *)string);
	else if (string)
		size = bpf_probe_read_kernel_str(blob + 1, PATH_MAX, (void *)string);
	if (!size)
		size = 1; /* older kernels do not count the NUL of an empty string */
	blob->skip = skip;
	if (size > 0)
		close_blob(draft, blob, size - 1, size == PATH_MAX ? BLOB_CUT : BLOB_WHOLE);
	else
		close_blob(draft, blob, 0, BLOB_UNKNOWN);
}

/*
 * Adds a name: the directory that `string` starts from, then the string. With no string, `fd` is the file itself.
 * With one, report_view() must have come first.
 */
SHARED int add_name(struct draft *draft, __u64 fd, __u64 string, enum space space)
{
	if (!draft)
		return 0;
	draft->prefix[0] = 0;
	if (string && space == USER)
		bpf_probe_read_user_str(draft->prefix, PREFIX_BYTES / 2, (void *)string);
	else if (string)
		bpf_probe_read_kernel_str(draft->prefix, PREFIX_BYTES / 2, (void *)string);
	bool absolute = draft->prefix[0] == '/';
	__u64 descriptor = absolute ? descriptor_prefix(draft) : 0;

	/* A caller's descriptor number must not be taken for one of the START_* values. */
	draft->start = descriptor ? (int)descriptor : absolute ? START_ROOT : (int)fd < AT_FDCWD ? -1 : (int)fd;
	add_start(draft, string);
	add_string(draft, string, space, descriptor >> 32);
	return 0;
}
