/* Stands in for the routines that need zlib, which no run calls. */
#include <stdlib.h>

void Tcl_ZlibDeflate(void) { abort(); }
void Tcl_ZlibInflate(void) { abort(); }
void Tcl_ZlibCRC32(void) { abort(); }
void Tcl_ZlibAdler32(void) { abort(); }
void Tcl_ZlibStreamInit(void) { abort(); }
void Tcl_ZlibStreamGetCommandName(void) { abort(); }
void Tcl_ZlibStreamEof(void) { abort(); }
void Tcl_ZlibStreamChecksum(void) { abort(); }
void Tcl_ZlibStreamPut(void) { abort(); }
void Tcl_ZlibStreamGet(void) { abort(); }
void Tcl_ZlibStreamClose(void) { abort(); }
void Tcl_ZlibStreamReset(void) { abort(); }
void Tcl_ZlibStreamSetCompressionDictionary(void) { abort(); }
