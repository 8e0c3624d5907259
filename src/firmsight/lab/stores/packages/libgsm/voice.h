/* A stand-in for speech: a gliding buzz through a resonance, then hiss, then near silence. */
static short voice(int rate)
{
    static unsigned noise = 1, tick;
    static float phase, last, before;
    noise = noise * 1664525 + 1013904223;
    float hiss = (int)(noise >> 20) - 2048, drive = hiss / 1000;
    unsigned milliseconds = tick++ * 1000ull / rate % 600;
    phase += (110.0f + milliseconds / 5) / rate;
    if (phase >= 1) {
        phase -= 1;
        drive += milliseconds < 350 ? 4000 : 0;
    }
    if (milliseconds >= 350 && milliseconds < 450)
        return hiss;
    float next = drive + 1.7f * last - 0.9f * before;
    before = last;
    return last = next;
}
