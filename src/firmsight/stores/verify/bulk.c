/* Goes into each file with a guarded memcpy, memmove or memset. Their names make a profile charge the caller. */
#include <stddef.h>
#include <stdint.h>

/* The old value is read as volatile, or the optimiser would drop the comparison. */
typedef uintptr_t __attribute__((may_alias)) word;
typedef uintptr_t __attribute__((may_alias, aligned(1))) unaligned_word;

#define PUT(type, to, value) \
    if (*(volatile type *)(to) != (value)) \
    *(type *)(to) = (value)

static inline int starts_a_word(const unsigned char *at, size_t left)
{
    return left >= sizeof(word) && (uintptr_t)at % sizeof(word) == 0;
}

static inline void copy_upwards(unsigned char *to, const unsigned char *from, size_t size)
{
    while (size) {
        if (starts_a_word(to, size)) {
            while (size >= sizeof(word)) {
                word value = *(const unaligned_word *)from;
                PUT(word, to, value);
                size -= sizeof(word);
                to += sizeof(word);
                from += sizeof(word);
            }
        } else {
            unsigned char value = *from++;
            PUT(unsigned char, to, value);
            to++;
            size--;
        }
    }
}

static inline void copy_downwards(unsigned char *to, const unsigned char *from, size_t size)
{
    while (size) {
        if (starts_a_word(to + size, size)) {
            size -= sizeof(word);
            word value = *(const unaligned_word *)(from + size);
            PUT(word, to + size, value);
        } else {
            size--;
            unsigned char value = from[size];
            PUT(unsigned char, to + size, value);
        }
    }
}

void __firmsight_memcpy(unsigned char *to, const unsigned char *from, size_t size)
{
    copy_upwards(to, from, size);
}

void __firmsight_memmove(unsigned char *to, const unsigned char *from, size_t size)
{
    if ((uintptr_t)to - (uintptr_t)from < size)
        copy_downwards(to, from, size);
    else
        copy_upwards(to, from, size);
}

void __firmsight_memset(unsigned char *to, int byte, size_t size)
{
    word value = (unsigned char)byte * (UINTPTR_MAX / 0xFF);
    while (size) {
        if (starts_a_word(to, size)) {
            while (size >= sizeof(word)) {
                PUT(word, to, value);
                size -= sizeof(word);
                to += sizeof(word);
            }
        } else {
            PUT(unsigned char, to, (unsigned char)value);
            to++;
            size--;
        }
    }
}
