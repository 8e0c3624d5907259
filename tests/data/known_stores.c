/* Each comment gives the silent executions of its line's stores, then all of them. */
#include <stdlib.h>
#include <string.h>

struct pair { int first, second; } pair, other = {1, 2};
struct __attribute__((packed)) odd { char tag; long long wide; } odd;
struct flags { unsigned ready : 1, level : 3; } flags;
int words[10], counter;
float single;
double real;
char bytes[100];

int main(void)
{
    int *cleared = calloc(10, sizeof *cleared), none = 0;
    for (int i = 0; i < 10; i++) {
        words[i] = 0;                          // 10/10
        words[i] = i % 2;                      // 5/10
        cleared[i] = i / 7;                    // 7/10
        counter++;                             // 0/10
        pair = other;                          // 9/10
        odd.wide = (long long)(i / 5) << 40;   // 9/10
        flags.level = i / 4;                   // 8/10
        single = i & 1 ? 0.0f : -0.0f;         // 0/10
        real = __builtin_nan("");              // 9/10
        memset(bytes, i > 7, sizeof bytes);    // 9/10
        memmove(bytes + 1, bytes, 10 + i);     // 10/10
        memset(bytes, 5, none);
        if (i > 20)
            counter = 0;
    }
    return 0;
}
