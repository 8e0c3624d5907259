/* Goes into each instrumented file, privately, so that linking needs nothing more. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <malloc/malloc.h>
#define malloc_usable_size malloc_size
#else
#include <malloc.h>
#endif

enum { NOISY, SILENT, BYTES, SILENT_BYTES, COUNTS };
enum { WORD = 4, LONGEST_PATH = 4096 };

/* The instrumented file defines these. The labels are a JSON prefix for the record, then one for each store. */
extern unsigned long long __firmsight_counts[][COUNTS];
extern const char __firmsight_labels[];
extern const uint32_t __firmsight_stores;

static char counts_file[LONGEST_PATH];
static int wants_junk;
static unsigned fills;

/* Also counts the bytes in silent words, since a guard skips each word apart. A fill's source has a step of 0. */
static int is_silent(const char *to, const char *from, size_t step, size_t size, uint32_t store)
{
    size_t silent = 0;
    for (size_t at = 0; at < size; at += WORD) {
        size_t left = size - at;
        /* A comparison of a constant length needs no call. */
        if (left >= WORD) {
            if (memcmp(to + at, from, WORD) == 0)
                silent += WORD;
        } else if (memcmp(to + at, from, left) == 0) {
            silent += left;
        }
        from += step;
    }
    __atomic_fetch_add(&__firmsight_counts[store][BYTES], size, __ATOMIC_RELAXED);
    __atomic_fetch_add(&__firmsight_counts[store][SILENT_BYTES], silent, __ATOMIC_RELAXED);
    return size && silent == size;
}

int __firmsight_fill_is_silent(const char *to, int byte, size_t size, uint32_t store)
{
    const char word[WORD] = {byte, byte, byte, byte};
    return is_silent(to, word, 0, size, store);
}

int __firmsight_copy_is_silent(const char *to, const char *from, size_t size, uint32_t store)
{
    return is_silent(to, from, WORD, size, store);
}

/* The byte changes, or copying one fresh object to another would be silent. It is never 0 or -1. */
void __firmsight_junk(void *start, size_t size)
{
    if (!wants_junk)
        return;
    int byte = 0x80 + fills % 0x7F;
    fills++;
    memset(start, byte, size);
}

static void *junk_from(char *block, size_t kept)
{
    if (wants_junk && block && malloc_usable_size(block) > kept)
        __firmsight_junk(block + kept, malloc_usable_size(block) - kept);
    return block;
}

void *__firmsight_malloc(size_t size) { return junk_from(malloc(size), 0); }
void *__firmsight_aligned_alloc(size_t alignment, size_t size) { return junk_from(aligned_alloc(alignment, size), 0); }

void *__firmsight_realloc(void *block, size_t size)
{
    size_t kept = 0;
    if (wants_junk && block)
        kept = malloc_usable_size(block);
    return junk_from(realloc(block, size), kept);
}

int __firmsight_posix_memalign(void **block, size_t alignment, size_t size)
{
    int error = posix_memalign(block, alignment, size);
    if (!error)
        junk_from(*block, 0);
    return error;
}

static void forget_parents_counts(void)
{
    memset(__firmsight_counts, 0, __firmsight_stores * sizeof __firmsight_counts[0]);
}

__attribute__((constructor(101))) static void __firmsight_start(void)
{
    const char *junk = getenv("FIRMSIGHT_JUNK");
    wants_junk = !junk || *junk != '0';
    const char *name = getenv("FIRMSIGHT_COUNTS");
    if (!name || !*name)
        name = "firmsight-counts.jsonl";
    /* The program may change its folder before it ends. */
    if (*name != '/' && getcwd(counts_file, sizeof counts_file - 1))
        strcat(counts_file, "/");
    strncat(counts_file, name, sizeof counts_file - 1 - strlen(counts_file));
    pthread_atfork(NULL, NULL, forget_parents_counts);
}

/* Return how many stores ran. */
static size_t write_record(FILE *record)
{
    const char *label = __firmsight_labels;
    size_t written = 0;
    fputs(label, record);
    for (uint32_t store = 0; store < __firmsight_stores; store++) {
        const unsigned long long *counts = __firmsight_counts[store];
        unsigned long long executions = counts[SILENT] + counts[NOISY];
        label += strlen(label) + 1;
        if (!executions)
            continue;
        if (written)
            fputc(',', record);
        written++;
        fprintf(record, "%s,\"executions\":%llu,\"silent\":%llu", label, executions, counts[SILENT]);
        if (counts[BYTES])
            fprintf(record, ",\"bytes\":%llu,\"silent_bytes\":%llu", counts[BYTES], counts[SILENT_BYTES]);
        fputc('}', record);
    }
    fputs("]}\n", record);
    return written;
}

/* One unbuffered write to the file's end, so that programs which run at once do not mix their lines. */
static int append_to_counts_file(const char *text, size_t length)
{
    FILE *file = fopen(counts_file, "a");
    if (!file)
        return 0;
    int is_unbuffered = setvbuf(file, NULL, _IONBF, 0) == 0;
    int is_written = is_unbuffered && fwrite(text, length, 1, file) == 1;
    fclose(file);
    return is_written;
}

__attribute__((destructor(101))) static void __firmsight_finish(void)
{
    char *text;
    size_t length;
    FILE *record = open_memstream(&text, &length);
    if (!record)
        return;
    size_t stores_that_ran = write_record(record);
    fclose(record);
    if (stores_that_ran && !append_to_counts_file(text, length))
        fprintf(stderr, "firmsight: cannot write the counts of stores to %s\n", counts_file);
    free(text);
}
