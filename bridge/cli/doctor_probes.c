#include "cli/doctor_probes.h"

#include "base/cleanup.h"
#include "isolation/host.h"
#include "protocol/network.h"

#define FAULT "This should hold on every host; please report it."

const doctor_probe doctor_probes[] = {
    {"Processes of the host are out of sight",
     "assert os.readlink('/proc/self/ns/pid') != os.environ['HOST_PID_NAMESPACE']\n"
     "assert open('/proc/1/comm').read() == 'init\\n'",
     .remedy = FAULT},
    {"Files of the host are out of sight", "open(os.environ['HOST_FILE'])", "FileNotFoundError",
     .remedy = FAULT},
    {"The runtime is read-only",
     "assert os.statvfs('/.cellbridge').f_flag & os.ST_RDONLY\n"
     "assert not os.access('/.cellbridge', os.W_OK)",
     .remedy = FAULT},
    {"Code has no capabilities, and can gain none",
     "status = dict(line.split(':\\t', 1) for line in open('/proc/self/status') if ':\\t' in "
     "line)\n"
     "assert int(status['CapPrm'], 16) == 0 and int(status['NoNewPrivs']) == 1",
     .remedy = FAULT},
    {"System calls are filtered, and user namespaces refused",
     "import ctypes, errno\n"
     "libc = ctypes.CDLL(None, use_errno=True)\n"
     "assert libc.unshare(0x10000000) == -1 and ctypes.get_errno() == errno.EPERM",
     .remedy = FAULT},
    {"The host's loopback is closed",
     "import socket\n"
     "for address in '127.0.0.1', '" NETWORK_HOST_ADDRESS "':\n"
     "    assert socket.socket().connect_ex((address, int(os.environ['HOST_PORT']))) != 0",
     .remedy = "Start the bridge without --open-network for 127.0.0.0/8."},
    {"Memory is bounded",
     "import time\n"
     "held = [b'x' * 2**20 for _ in range(int(os.environ['MEMORY_MB']) + 64)]\n"
     "time.sleep(5)",
     "OutOfMemory", .remedy = FAULT},
    {"Processes are bounded",
     "import _thread, resource\n"
     "gate = _thread.allocate_lock()\n"
     "gate.acquire()\n"
     "_thread.stack_size(65536)\n"
     "for _ in range(min(resource.getrlimit(resource.RLIMIT_NPROC)[0], 20_000) + 1):\n"
     "    _thread.start_new_thread(gate.acquire, ())",
     "RuntimeError", .remedy = "Start the bridge with --max-processes below 20000."},
    {"Disk use is bounded",
     "import errno, time\n"
     "class DiskFull(Exception): pass\n"
     "try:\n"
     "    open('filler', 'wb').write(bytes((int(os.environ['DISK_MB']) + 64) * 2**20))\n"
     "except OSError as failure:\n"
     "    raise DiskFull if failure.errno == errno.ENOSPC else failure\n"
     "time.sleep(30)",
     "DiskFull", .remedy = FAULT},
    {"A file system, and not a periodic check, bounds disk use",
     "disk = os.statvfs('/')\n"
     "assert disk.f_blocks * disk.f_frsize < 2 * int(os.environ['DISK_MB']) * 2**20",
     .remedy = HOST_HOW_TO_BOUND_DISK, .is_optional = true},
    {"A cgroup, and not a periodic check, bounds memory", "assert os.environ['HAS_CGROUP']",
     .remedy = HOST_HOW_TO_DELEGATE, .is_optional = true},
    {"Each sandbox has host uids of its own",
     "assert int(open('/proc/self/uid_map').read().split()[2]) > 1",
     .remedy = "Run the bridge as root.", .is_optional = true},
    {"Sandboxes have a way to the internet",
     "import errno, socket\n"
     "gateway = '" NETWORK_HOST_ADDRESS "', int(os.environ['HOST_PORT'])\n"
     "assert socket.socket().connect_ex(gateway) in (0, errno.ECONNREFUSED)",
     .remedy = "Let the bridge's user open /dev/net/tun, and leave out --no-network. If that is "
               "so already, keepers.log says why " NETWORK_PROGRAM " does not run.",
     .is_optional = true},
};

const size_t doctor_probe_count = ARRAY_LEN(doctor_probes);
