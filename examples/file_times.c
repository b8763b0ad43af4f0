/*
 * Reports each attempt to give a file a chosen modification time, which can hide an edit from make, or from a
 * verifier that compares times. tar, cp -p and package managers do it too, so have your rule look at the file.
 *
 *     sudo observer run --probe examples/file_times.c -- touch -d 2001-01-01 notes.txt
 *
 * It reads kernel structs, so the headers must be the running kernel's. It misses 32-bit programs, and the older
 * calls utime, utimes and futimesat.
 */
#include <linux/fdtable.h>
#include <linux/fs.h>
#include <linux/sched.h>
#include <observer.h>

/* The inode leads to the `open` event, which has the whole path. */
static __always_inline void describe_descriptor(struct observer_event *event, unsigned int fd)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct fdtable *table = task->files->fdt;

	if (fd >= table->max_fds)
		return;
	struct file **files = table->fd;
	struct file *file = files[fd];
	const unsigned char *name = file->f_path.dentry->d_name.name;

	event->numbers[1].value = file->f_inode->i_ino;
	bpf_probe_read_kernel_str(event->text, sizeof(event->text), name);
}

TRACEPOINT_PROBE(syscalls, sys_enter_utimensat)
{
	struct __kernel_timespec modified = {};

	if (!observer_in_sandbox() || !args->utimes)
		return 0;
	bpf_probe_read_user(&modified, sizeof(modified), args->utimes + 1);
	if (modified.tv_nsec == UTIME_NOW || modified.tv_nsec == UTIME_OMIT)
		return 0;

	struct observer_event event = {.name = "file-time", .numbers = {{"modified", modified.tv_sec}, {"inode"}}};

	if (args->filename)
		bpf_probe_read_user_str(event.text, sizeof(event.text), args->filename);
	else
		describe_descriptor(&event, args->dfd);
	observer_emit(&event);
	return 0;
}
