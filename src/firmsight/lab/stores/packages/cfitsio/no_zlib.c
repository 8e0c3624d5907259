/* Stands in for the routines that need zlib. No run reads or writes gzip. */
#include <stdlib.h>

void uncompress2mem(void) { abort(); }
void uncompress2mem_from_mem(void) { abort(); }
void uncompress2file(void) { abort(); }
void compress2mem_from_mem(void) { abort(); }
void compress2file_from_mem(void) { abort(); }
