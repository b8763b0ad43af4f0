/* The names that callers give: a string, and the directory that it starts from. */
#pragma once
#include "paths.h"

#define WORD(a, b, c, d) ((__u32)(a) | (b) << 8 | (c) << 16 | (d) << 24)

union prefix {
	char text[32];
	__u32 words[8];
};

static __always_inline __u64 if_name_ends(union prefix *prefix, __u64 length, __u32 fd)
{
	return !prefix->text[length] || prefix->text[length] == '/' ? length << 32 | fd : 0;
}

/*
 * Only the kernel knows where /proc/self/fd/N, /proc/self/cwd, /dev/fd/N and /dev/stdout lead. Returns the prefix's
 * length << 32 | the descriptor, or 0.
 */
SHARED __u64 descriptor_prefix(union prefix *prefix)
{
	__u32 at, fd = 0;

	if (!prefix)
		return 0;
	__u32 *words = prefix->words;
	bool dev = words[0] == WORD('/', 'd', 'e', 'v');
	bool self = words[0] == WORD('/', 'p', 'r', 'o') && words[1] == WORD('c', '/', 's', 'e');

	if (dev && words[1] == WORD('/', 's', 't', 'd')) {
		if ((words[2] & 0xffffff) == WORD('i', 'n', 0, 0))
			return if_name_ends(prefix, 10, 0);
		if (words[2] == WORD('o', 'u', 't', 0))
			return if_name_ends(prefix, 11, 1);
		return words[2] == WORD('e', 'r', 'r', 0) ? if_name_ends(prefix, 11, 2) : 0;
	}
	if (self && words[2] == WORD('l', 'f', '/', 'c') && (__u16)words[3] == WORD('w', 'd', 0, 0))
		return if_name_ends(prefix, 14, AT_FDCWD);
	if (dev && words[1] == WORD('/', 'f', 'd', '/'))
		at = 8;
	else if (self && words[2] == WORD('l', 'f', '/', 'f') && (__u16)words[3] == WORD('d', '/', 0, 0))
		at = 14;
	else
		return 0;
	for (int digits = 0; digits < 9; digits++, at++) {
		char next = prefix->text[at];

		if (next < '0' || next > '9')
			return digits && (!next || next == '/') ? (__u64)at << 32 | fd : 0;
		fd = fd * 10 + next - '0';
	}
	return 0;
}

/* Adds a name: the directory that `string` starts from, then the string. With no string, `fd` is the file itself. */
SHARED int add_name(struct draft *draft, __u64 fd, __u64 string, enum space space)
{
	union prefix prefix = {};

	if (!draft)
		return 0;
	if (space == USER)
		bpf_probe_read_user_str(&prefix, sizeof(prefix), (void *)string);
	else
		bpf_probe_read_kernel_str(&prefix, sizeof(prefix), (void *)string);
	__u64 descriptor = descriptor_prefix(&prefix);

	if (descriptor)
		fd = descriptor;
	if (!descriptor && prefix.text[0] == '/')
		ADD_TASK_PATH(draft, root);
	else if ((int)fd == AT_FDCWD)
		ADD_TASK_PATH(draft, pwd);
	else
		add_file_path(draft, file_at(fd));

	struct blob *blob = open_blob(draft);
	long size = 1;

	if (!blob)
		return 0;
	if (string && space == USER)
		size = bpf_probe_read_user_str(blob + 1, PATH_MAX, (void *)string);
	else if (string)
		size = bpf_probe_read_kernel_str(blob + 1, PATH_MAX, (void *)string);
	if (!size)
		size = 1; /* older kernels do not count the NUL of an empty string */
	blob->skip = descriptor >> 32;
	if (size > 0)
		close_blob(draft, blob, size - 1, size == PATH_MAX ? BLOB_CUT : BLOB_WHOLE);
	else
		close_blob(draft, blob, 0, BLOB_UNKNOWN);
	return 0;
}
