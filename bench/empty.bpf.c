/* The floor for what any syscall tracepoint costs a process that is not observed. */
__attribute__((section("tp_btf/sys_exit"), used)) int nothing(void *ctx)
{
	return 0;
}

__attribute__((section("license"), used)) char LICENSE[] = "Dual BSD/GPL";
