#ifndef DEVICES_H
#define DEVICES_H

/* Prints the driver's version, and how many devices it has. */
void devices_print(void);

#endif
