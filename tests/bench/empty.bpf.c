/* The least that any program on the switch path can cost. */

__attribute__((section("tp_btf/sched_switch"))) int on_switch(void *context)
{
    return 0;
}

__attribute__((section("license"))) char LICENSE[] = "Dual MIT/GPL";
