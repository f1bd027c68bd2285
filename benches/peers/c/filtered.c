/* Runs a program under a long seccomp filter that allows everything, as on a host where system
 * calls are dear. Usage: filtered PROGRAM [ARGUMENT...] */
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { RULES = 2000 };

int main(int argc, char **argv) {
    if (argc < 2) errx(2, "usage: filtered PROGRAM [ARGUMENT...]");
    static struct sock_filter code[2 * RULES + 2];
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), *next = code;
    /* The kernel skips a filter whose verdict depends on the call's number alone. */
    *next++ =
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args));
    for (int i = 0; i < RULES; i++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0x7abc0001 + 2 * i, 0, 1);
        *next++ = allow;
    }
    *next++ = allow;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){next - code, code}))
        err(1, "seccomp");
    execvp(argv[1], argv + 1);
    err(1, "%s", argv[1]);
}
