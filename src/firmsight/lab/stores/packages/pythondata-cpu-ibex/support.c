/* The benchmarks call this to start and stop a RISC-V core's counters. */
void setStats(int enable)
{
    (void)enable;
}
