/* A PKCS#11 library that passes every call on to REAL, and signs only once a person would have
 * touched the token: it makes the file `asked`, and waits for the file `touched`. */
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* CK_FUNCTION_LIST of version 2.40 is a version and 68 functions, of which C_Sign is the 44th. */
enum { SIGN = 44, ENTRIES = 69 };
typedef unsigned long (*Sign)(unsigned long, void *, unsigned long, void *, void *);
static void *functions[ENTRIES];
static Sign real_sign;

static unsigned long sign(unsigned long session, void *data, unsigned long size, void *out, void *out_size) {
    close(creat("asked", 0600));
    while (access("touched", F_OK) != 0) usleep(10000);
    return real_sign(session, data, size, out, out_size);
}

unsigned long C_GetFunctionList(void ***list) {
    unsigned long (*get)(void ***) = dlsym(dlopen(REAL, RTLD_NOW), "C_GetFunctionList");
    unsigned long result = get(list);
    memcpy(functions, *list, sizeof functions);
    real_sign = functions[SIGN];
    functions[SIGN] = sign;
    *list = functions;
    return result;
}
