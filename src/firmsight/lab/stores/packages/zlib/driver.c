/* Compresses and restores a text in memory at several levels and with every strategy. */
#include <stdio.h>
#include <string.h>

#include "zlib.h"

static unsigned char text[40000], packed[48000], restored[sizeof text];

static int round_trip(size_t size, int level, int strategy)
{
    z_stream out = {0}, in = {0};
    deflateInit2(&out, level, Z_DEFLATED, 16 + 13, 7, strategy);
    out.next_in = text, out.avail_in = size;
    out.next_out = packed, out.avail_out = sizeof packed;
    deflate(&out, Z_FINISH);
    inflateInit2(&in, 16 + 13);
    in.next_in = packed, in.avail_in = out.total_out;
    in.next_out = restored;
    int status;
    do {
        in.avail_out = 1000;
        status = inflate(&in, Z_NO_FLUSH);
    } while (status == Z_OK);
    deflateEnd(&out);
    inflateEnd(&in);
    return status != Z_STREAM_END || memcmp(text, restored, size);
}

int main(void)
{
    size_t size = 0;
    for (int i = 0; i < 300; i++)
        size += sprintf((char *)text + size, "sensor %d reads %8d mV\n", i % 7, i * i % 3301);
    int failed = 0;
    for (int level = 0; level <= 9; level += 3)
        failed |= round_trip(size, level, Z_DEFAULT_STRATEGY);
    for (int strategy = Z_FILTERED; strategy <= Z_FIXED; strategy++)
        failed |= round_trip(size, 6, strategy);
    return failed;
}
