/* A program that reaches the driver only through a library. */
#include "devices.h"

int main(void) {
    devices_print();
    return 0;
}
