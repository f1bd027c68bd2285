#include "client.h"

int main(void) {
    return run_client() != 0;
}
