/* Fills, reads, rearranges and empties a file system in RAM, over several mounts. */
#include <stdio.h>
#include <stdlib.h>

#include "bd/lfs_rambd.h"

#define CHECK(call) do { if ((call) < 0) exit(1); } while (0)

static lfs_t fs;
static char data[3000], path[32], other[32];

static void use_file(int size)
{
    lfs_file_t file;
    struct lfs_attr stamp = {'t', &size, sizeof size};
    struct lfs_file_config options = {.attrs = &stamp, .attr_count = 1};
    CHECK(lfs_file_opencfg(&fs, &file, path, LFS_O_RDWR | LFS_O_CREAT, &options));
    CHECK(lfs_file_write(&fs, &file, data, size));
    CHECK(lfs_file_sync(&fs, &file));
    CHECK(lfs_file_seek(&fs, &file, size / 3, LFS_SEEK_SET));
    CHECK(lfs_file_write(&fs, &file, "patch", 5));
    CHECK(lfs_file_rewind(&fs, &file));
    CHECK(lfs_file_read(&fs, &file, data, size));
    CHECK(lfs_file_truncate(&fs, &file, size % 2 ? size / 40 : size + 20));
    CHECK(lfs_file_close(&fs, &file));
    CHECK(lfs_setattr(&fs, path, 'o', "owner", 5));
    CHECK(lfs_getattr(&fs, path, 'o', data, 8));
}

int main(void)
{
    lfs_rambd_t device;
    struct lfs_rambd_config geometry = {16, 16, 512, 256};
    struct lfs_config config = {
        .context = &device, .read = lfs_rambd_read, .prog = lfs_rambd_prog,
        .erase = lfs_rambd_erase, .sync = lfs_rambd_sync, .read_size = 16, .prog_size = 16,
        .block_size = 512, .block_count = 256, .block_cycles = 3, .cache_size = 64, .lookahead_size = 8,
    };
    CHECK(lfs_rambd_create(&config, &geometry));
    CHECK(lfs_format(&fs, &config));
    for (int boot = 0; boot < 3; boot++) {
        lfs_dir_t dir;
        struct lfs_info info;
        struct lfs_fsinfo totals;
        CHECK(lfs_mount(&fs, &config));
        CHECK(lfs_mkdir(&fs, "logs"));
        CHECK(lfs_mkdir(&fs, "old"));
        for (int i = 0; i < 16; i++) {
            sprintf(path, "logs/../logs/day%d", i);
            use_file(10 + i * i * 11);
            sprintf(other, "old/day%d", i % 10);
            CHECK(i % 4 ? lfs_rename(&fs, path, other) : lfs_remove(&fs, path));
        }
        CHECK(lfs_rename(&fs, "old", "logs"));
        CHECK(lfs_fs_gc(&fs));
        CHECK(lfs_fs_size(&fs));
        CHECK(lfs_fs_stat(&fs, &totals));
        CHECK(lfs_dir_open(&fs, &dir, "logs"));
        CHECK(lfs_dir_seek(&fs, &dir, 8));
        CHECK(lfs_dir_rewind(&fs, &dir));
        while (lfs_dir_read(&fs, &dir, &info) > 0)
            if (info.type == LFS_TYPE_REG) {
                sprintf(path, "logs/%.20s", info.name);
                CHECK(lfs_stat(&fs, path, &info));
                CHECK(lfs_remove(&fs, path));
            }
        CHECK(lfs_dir_close(&fs, &dir));
        CHECK(lfs_remove(&fs, "logs"));
        CHECK(lfs_unmount(&fs));
    }
    return 0;
}
