# With pkg-config. Only the library names the shim.

CUDA_CFLAGS = $(shell pkg-config --cflags cuda-shim cuda-shim-headers)
CUDA_LIBS = $(shell pkg-config --libs cuda-shim)
PREFIX = /usr/local

devices: main.c devices.h libdevices.so
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ main.c -L. -ldevices -Wl,-rpath,'$$ORIGIN'

libdevices.so: devices.c devices.h
	$(CC) $(CFLAGS) $(CUDA_CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ devices.c $(CUDA_LIBS)

install: devices
	install -D -t $(DESTDIR)$(PREFIX)/lib/devices devices libdevices.so
	install -d $(DESTDIR)$(PREFIX)/bin
	ln -sf ../lib/devices/devices $(DESTDIR)$(PREFIX)/bin/devices

clean:
	rm -f devices libdevices.so

.PHONY: install clean
