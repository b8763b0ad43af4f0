/* What observer.h needs of probes/records.h, under names that no kernel header uses. A test checks that they agree. */
#pragma once

struct observer_identity {
	__u64 sandbox;
	__u32 process;
	__u32 pid;
	__u32 step;
	__u32 pad;
};

struct observer_sandbox {
	__u64 backlog;
	__u64 lost;
	__u32 unused[12];
	__u32 shed;
	__u16 muted;
};

struct observer_header {
	__u64 sandbox;
	__u64 time;
	__u32 size;
	__u32 process;
	__u32 pid;
	__u32 step;
	__u16 kind;
	__u16 call;
	__u32 error;
};

struct observer_number {
	char name[16];
	__s64 value;
};

/* Give it an initializer, so that whatever you leave out is zero. */
struct observer_event {
	struct observer_header _header; /* observer_emit() overwrites it */
	char name[32];
	struct observer_number numbers[4];
	char text[192];
};
