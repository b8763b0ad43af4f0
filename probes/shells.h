/* The commands that shells read, and their error messages. No exec shows these, since much is done with built-ins. */
#pragma once
#include "messages.h"

#define MAX_TYPED_TOTAL (16 << 20)
#define MAX_COMPLAINTS 1024
#define MIN_COMPLAINT_BYTES 12
#define MAX_COMPLAINT_BYTES 512
#define ICANON 0x2
#define ECHO 0x8

/* Up to 7 characters and their NUL, as one number. */
#define WORD(text) (*(const __u64 *)(const char[8]){text})

static __always_inline bool is_shell_name(__u64 name)
{
	return name == WORD("sh") || name == WORD("bash") || name == WORD("dash") || name == WORD("ash") ||
	       name == WORD("zsh") || name == WORD("ksh") || name == WORD("fish");
}

/* Whether the first argument, if there is one, is an option other than -c. User space looks at the others. */
static __always_inline bool may_take_input(__u64 arguments, __u64 end)
{
	char text[64];
	long size = bpf_probe_read_user_str(text, sizeof(text), (void *)arguments);

	if (size <= 0 || arguments + size >= end)
		return true;
	bpf_probe_read_user(text, 3, (void *)arguments + size);
	return text[0] == '-' && text[1] != 'c' && text[2] != 'c';
}

/* Call this at an exec. A script's process is named after the script, and busybox's after the applet. */
SHARED int recognise_shell(struct thread *thread, struct program *program)
{
	if (!thread || !program)
		return 0;
	struct file *binary = (void *)program->file;
	bool is_script = program->is_script;
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 file_name[2] = {}, own_name[2] = {};

	if (binary)
		bpf_probe_read_kernel_str(file_name, sizeof(file_name),
					  BPF_CORE_READ(binary, f_path.dentry, d_name.name));
	else
		bpf_probe_read_user_str(file_name, sizeof(file_name), (void *)program->base_name);
	bpf_get_current_comm(own_name, sizeof(own_name));
	thread->lineage.is_shell = is_shell_name(file_name[0]) || is_shell_name(own_name[0]) ||
				   (is_script && file_name[0] == WORD("busybox"));
	thread->typing.input = thread->typing.size = thread->typing.total = 0;
	if (!thread->lineage.is_shell || is_script || !may_take_input(program->arguments, task->mm->arg_end))
		return 0;
	struct file *input = file_at(0);
	struct inode *inode = BPF_CORE_READ(input, f_inode);

	if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFREG)
		thread->typing.input = (__u64)inode;
	return 0;
}

/* A terminal that collects whole lines without showing them is being asked for a password, as by `read -s`. */
static __always_inline bool asks_for_password(struct file *terminal)
{
	struct tty_file_private *own = BPF_CORE_READ(terminal, private_data);

	return (BPF_CORE_READ(own, tty, termios.c_lflag) & (ICANON | ECHO)) == ICANON;
}

/* After a read from the input of a shell that takes its commands from there. Most shells read a byte at a time. */
SHARED int on_shell_input(struct thread *thread)
{
	struct draft *draft = draft_for(FOR_SYSCALL);

	if (!thread || !draft || thread->call.result <= 0 || thread->call.spec.form != FORM_PLAIN)
		return 0;
	struct typing *typing = &thread->typing;
	struct file *file = file_at(thread->call.args[0]);
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	__u64 data = thread->call.args[1], size = thread->call.result, place = typing->size % TYPED_BYTES;
	bool is_terminal = IS_TERMINAL(BPF_CORE_READ(inode, i_rdev));

	if (typing->total > MAX_TYPED_TOTAL || (is_terminal && asks_for_password(file)))
		return 0;
	typing->total += size;
	if (size == 1) {
		char letter = 0;

		bpf_probe_read_user(&letter, 1, (void *)data);
		typing->text[place] = letter;
		typing->size = ++place;
		if (letter != '\n' && letter != '\r' && place < TYPED_BYTES)
			return 0;
		size = 0;
	}
	struct input_record *record = begin(draft, &thread->lineage.who, KIND_SHELL_INPUT, sizeof(*record));

	*record = (struct input_record){is_terminal, place + size};
	struct blob *collected = open_blob(draft);

	if (collected) {
		__builtin_memcpy(collected + 1, typing->text, TYPED_BYTES);
		close_blob(draft, collected, place, BLOB_WHOLE);
	}
	for (__u64 offset = 0; offset < size && offset < 3 * PATH_MAX; offset += PATH_MAX)
		add_bytes(draft, data + offset, size - offset, USER);
	typing->size = 0;
	return finish(draft, MINOR);
}

/*
 * Call this after a shell's write to descriptor 2. `echo` writes to 1 even with >&2, so this is the shell's own text.
 */
SHARED int on_shell_complaint(struct thread *thread)
{
	struct draft *draft = draft_for(FOR_SYSCALL);

	if (!thread || !draft || thread->call.spec.form != FORM_PLAIN || thread->complaints >= MAX_COMPLAINTS)
		return 0;
	__u64 data = thread->call.args[1], size = thread->call.args[2];
	char first = 0, last = 0;

	if (size < MIN_COMPLAINT_BYTES || size > MAX_COMPLAINT_BYTES)
		return 0;
	bpf_probe_read_user(&first, 1, (void *)data);
	bpf_probe_read_user(&last, 1, (void *)data + size - 1);
	/*
	 * Skip traces, which begin with a plus, and prompts, which begin with an escape sequence or end with a space.
	 */
	if (first == '+' || first == '\033' || last == ' ')
		return 0;
	/* A lasting shell also echoes its input to its terminal, so its writes do not count towards the limit. */
	thread->complaints += !thread->typing.input;
	begin(draft, &thread->lineage.who, KIND_SHELL_COMPLAINT, 0);
	add_bytes(draft, data, size, USER);
	return finish(draft, MINOR);
}
