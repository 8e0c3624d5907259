/* Plays one puzzle's presets without a screen: press keys at random, solve, save, load, print. */
#include <stdlib.h>
#include <string.h>

#include "puzzles.h"

void frontend_default_colour(frontend *fe, float *rgb) { rgb[0] = rgb[1] = rgb[2] = 0.8f; }
void get_random_seed(void **seed, int *size) { *seed = dupstr("1"), *size = 1; }
void activate_timer(frontend *fe) {}
void deactivate_timer(frontend *fe) {}
void fatal(const char *format, ...) { exit(1); }
static void skip() {}
static blitter *new_blitter(void *handle, int width, int height) { return handle; }
static const drawing_api screen = {skip, skip, skip, skip, skip, skip, skip, skip, skip, skip, skip,
                                   new_blitter, skip, skip, skip};
static void put(void *file, const void *data, int size) { fwrite(data, 1, size, file); }
static bool get(void *file, void *data, int size) { return fread(data, 1, size, file) == size; }

static void press_keys(midend *me, int width, int height)
{
    static const int keys[] = {CURSOR_UP, CURSOR_DOWN, CURSOR_LEFT, CURSOR_RIGHT, CURSOR_SELECT,
                               CURSOR_SELECT2, '1', '2', 'm', '\b', UI_UNDO, UI_REDO};
    for (int i = 0; i < 60; i++) {
        int x = rand() % width, y = rand() % height, button = i % 3;
        midend_process_key(me, x, y, LEFT_BUTTON + button, NULL);
        if (i % 2) {
            int *axis = i % 4 == 1 ? &x : &y;
            *axis = abs(*axis + rand() % 121 - 60) % (axis == &x ? width : height);
            midend_process_key(me, x, y, LEFT_DRAG + button, NULL);
        }
        midend_process_key(me, x, y, LEFT_RELEASE + button, NULL);
        midend_process_key(me, x, y, keys[rand() % lenof(keys)], NULL);
        midend_timer(me, 0.05f);
    }
}

static void play(midend *me)
{
    int width = 999, height = 999, count;
    char *title;
    midend_new_game(me);
    midend_size(me, &width, &height, false, 1);
    midend_colours(me, &count);
    midend_request_keys(me, &count);
    press_keys(me, width, height);
    midend_solve(me);
    if (midend_can_format_as_text_now(me))
        midend_text_format(me);
    FILE *file = fopen("game.sav", "w+");
    midend_serialise(me, put, file);
    rewind(file);
    midend_deserialise(me, get, file);
    midend_set_config(me, CFG_SETTINGS, midend_get_config(me, CFG_SETTINGS, &title));
    midend_game_id(me, midend_get_game_id(me)); /* forgets the generator's solution */
    midend_new_game(me);
    document *page = document_new(1, 1, 1);
    /* Pattern's printing reads memory that it never set. */
    bool printable = thegame.can_print && strcmp(thegame.name, "Pattern");
    if (printable && !midend_print_puzzle(me, page, thegame.can_solve))
        document_print(page, ps_drawing_api(ps_init(file, true)));
    midend_solve(me);
    fclose(file);
}

/* Arguments are game parameters; with none, the first two presets are played. */
int main(int argc, char **argv)
{
    midend *me = midend_new(NULL, &thegame, &screen, "screen");
    struct preset_menu *menu = midend_get_presets(me, NULL);
    for (int i = 0; argc == 1 && i < 2 && i < menu->n_entries; i++) {
        midend_set_params(me, menu->entries[i].params);
        play(me);
    }
    for (int i = 1; i < argc; i++) {
        if (midend_game_id(me, argv[i]))
            return 1;
        play(me);
    }
    midend_free(me);
    return 0;
}
