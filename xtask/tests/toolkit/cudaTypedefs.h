#include <cuda.h>
typedef CUresult (*PFN_cuFly_v14000)(CUplan plan, CUpilot);
typedef CUresult (*PFN_cuFly_v14000_ptxy)(CUplan plan, CUpilot);
typedef CUresult (*PFN_cuFly_v9000)(float speed);
