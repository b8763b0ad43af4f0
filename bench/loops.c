/* The synthetic workloads: `loops NAME AMOUNT` prints how many operations it made, and in how many seconds. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FILES 20000 /* as in bench/work.py */

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void null_call(long round)
{
	syscall(SYS_getppid);
}

static void open_file(long number)
{
	char path[32];

	snprintf(path, sizeof(path), "files/%ld", number % FILES);
	if (close(open(path, O_RDONLY)))
		exit(1);
}

static void open_same(long round)
{
	open_file(0);
}

static void open_absent(long round)
{
	char path[32];

	snprintf(path, sizeof(path), "files/absent-%ld", round % FILES);
	open(path, O_RDONLY);
}

static void fork_and_exec(long round)
{
	if (!fork())
		_exit(execl("/bin/true", "true", NULL));
	wait(NULL);
}

static void open_each_millisecond(long round)
{
	static struct timespec next;

	if (!round)
		clock_gettime(CLOCK_MONOTONIC, &next);
	next.tv_sec += (next.tv_nsec + 1000000) / 1000000000;
	next.tv_nsec = (next.tv_nsec + 1000000) % 1000000000;
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	open_file(round);
}

static const struct {
	const char *name;
	void (*operation)(long round);
	int amount_is_seconds;
} loops[] = {
	{"null", null_call, 0},	    {"open", open_same, 0},	{"fork", fork_and_exec, 0},
	{"distinct", open_file, 1}, {"absent", open_absent, 1}, {"paced", open_each_millisecond, 1},
};

int main(int count, char **words)
{
	for (size_t i = 0; count == 3 && i < sizeof(loops) / sizeof(*loops); i++) {
		if (strcmp(words[1], loops[i].name))
			continue;
		long amount = atol(words[2]), done = 0;
		double start = now();

		while (loops[i].amount_is_seconds ? done % 256 || now() < start + amount : done < amount)
			loops[i].operation(done++);
		printf("%ld %f\n", done, now() - start);
		return 0;
	}
	return 2;
}
