/* Stores that a careless guard gets wrong. It prints every byte, so any two builds can be compared. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

typedef float floats __attribute__((vector_size(16)));
typedef uint8_t bytes __attribute__((vector_size(2)));
struct bits { unsigned low : 3, middle : 17, high : 12; uint64_t wide : 40; };
struct __attribute__((packed)) packed { char first; uint32_t word; double real; uint16_t half; };
struct pair { float x, y; };

static void show(const char *name, const void *start, size_t size)
{
    printf("%s", name);
    for (size_t i = 0; i < size; i++)
        printf(" %02x", ((const unsigned char *)start)[i]);
    printf("\n");
}

#define SHOW(object) show(#object, &object, sizeof object)

APART void put_float(float *to, uint32_t bits) { union { uint32_t bits; float real; } v = {bits}; *to = v.real; }
APART void put_double(double *to, double value) { *to = value; }
APART void put_vector(floats *to, floats value, bytes *small) { *to = value; *small = (bytes){small[0][1], 7}; }
APART void put_bits(struct bits *to, unsigned n) { to->middle = n; to->low = n; to->wide = (uint64_t)n << 30; }
APART void put_packed(struct packed *to, uint32_t n) { to->word = n; to->real = -(double)n; to->half = n >> 8; }
APART void put_pair(struct pair *to, struct pair value) { struct pair *volatile copy = &value; *to = *copy; }
APART void put_pointers(char **to, char *from) { to[0] = from + 1; to[1] = from + 2; }
APART void step_pointers(char **both) { both[0]++; both[1]++; }
APART void *move(void *to, const void *from, size_t size) { return memmove(to, from, size); }
APART void *copy(void *to, const void *from, size_t size) { return memcpy(to, from, size); }
APART void *fill(void *to, int byte, size_t size) { return memset(to, byte, size); }

static _Bool flag;
APART void raise_flag(int really) { if (really) flag = 1; }

APART int fresh(int n)
{
    int local[4], *heap = malloc(4 * sizeof *heap);
    for (int i = 0; i < 4; i++)
        local[i] = heap[i] = n * i;
    SHOW(local);
    show("heap", heap, 4 * sizeof *heap);
    free(heap);
    return n;
}

static void bulk(void)
{
    static unsigned char buffer[48], other[48];
    uint32_t sum = 0;
    for (int to = 0; to < 12; to++)
        for (int from = 0; from < 12; from++)
            for (int size = 0; size < 28; size += 1 + size / 9) {
                for (int i = 0; i < 48; i++)
                    buffer[i] = i % 5 * i, other[i] = i % 3 * i;
                sum += (unsigned char *)move(buffer + to, buffer + from, size) - buffer;
                sum += (unsigned char *)copy(other + to, buffer + from, size) - other;
                sum += (unsigned char *)fill(buffer + 12 + from, 250 + to, size / 2) - buffer;
                for (int i = 0; i < 48; i++)
                    sum = sum * 31 + buffer[i] * 7 + other[i];
            }
    SHOW(sum);
}

int main(int count, char **words)
{
    static float single;
    static double real;
    static floats vector;
    static bytes small;
    static struct bits bits;
    static struct packed packed[2];
    static struct pair pair;
    static const uint32_t patterns[] = {0, 0x80000000, 0, 0x7fc00001, 0x7fc00002, 0xffc00002, 0x7f800001, 1};
    for (int i = 0; i < 8; i++) {
        put_float(&single, patterns[i]), SHOW(single);
        put_bits(&bits, patterns[i] + i), SHOW(bits);
        put_packed(&packed[1], patterns[i]), SHOW(packed);
        put_vector(&vector, (floats){0, i & 1 ? -0.0f : 0, 0, single}, &small), SHOW(vector), SHOW(small);
        put_pair(&pair, (struct pair){1, single}), SHOW(pair);
    }
    const double reals[] = {-0.0, 0.0, __builtin_nan("1"), __builtin_nan("2"), 1, 1 + 0x1p-52};
    for (int i = 0; i < 6; i++)
        put_double(&real, reals[i]), SHOW(real);
    char *pointers[2], text[] = "abcde";
    put_pointers(pointers, text);
    step_pointers(pointers);
    raise_flag(fresh(0)), printf("%d", flag);
    raise_flag(fresh(3)), printf("%d %s %s\n", flag, pointers[0], pointers[1]);
    bulk();
    return 0;
}
