/* Loop devices, which make a file system image mountable. They take real root. */
#pragma once

#include "base/error.h"

#define MKE2FS_PROGRAM "/sbin/mke2fs"

/* Whether this process could make ext4 images, and mount and tune them. */
bool loop_device_is_available(void);

/* Opens the one device of that image, which has been opened anew for reading and writing. Any
 * number of processes may ask at once. The device lets go of the image when nothing has it open or
 * mounted any longer. */
int loop_device_open(int image, error *err);
