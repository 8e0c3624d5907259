/* Runs each script named on the command line, by way of its serialised bytecode. */
#include <stdio.h>

#include "quickjs.h"

int main(int argc, char **argv)
{
    static char text[1 << 16];
    JSRuntime *runtime = JS_NewRuntime();
    JSContext *context = JS_NewContext(runtime), *job;
    JS_SetMaxStackSize(runtime, 4 << 20);
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "r");
        size_t size = fread(text, 1, sizeof text - 1, file);
        fclose(file);
        text[size] = 0;
        JSValue code = JS_Eval(context, text, size, argv[i], JS_EVAL_FLAG_COMPILE_ONLY);
        uint8_t *bytes = JS_WriteObject(context, &size, code, JS_WRITE_OBJ_BYTECODE);
        JS_FreeValue(context, code);
        JSValue result = JS_EvalFunction(context, JS_ReadObject(context, bytes, size, JS_READ_OBJ_BYTECODE));
        js_free(context, bytes);
        if (JS_IsException(result)) {
            puts(JS_ToCString(context, JS_GetException(context)));
            return 1;
        }
        JS_FreeValue(context, result);
        while (JS_ExecutePendingJob(runtime, &job) > 0)
            continue;
    }
    JS_FreeContext(context);
    JS_FreeRuntime(runtime);
    return 0;
}
