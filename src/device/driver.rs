//! The CUDA driver, loaded at run time. All of the crate's calls into it are here.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUdevice_attribute, CUjit_option, CUresult};
use cudarc::driver::{CudaContext, DriverError, result};

use super::Error;

/// Every wait in generated code is bounded; this is for a user's kernel that never ends.
const WATCHDOG: Duration = Duration::from_secs(10);

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        let text = error.error_string().map(CStr::to_string_lossy);
        Error::Driver(text.map_or_else(|_| format!("{:?}", error.0), String::from))
    }
}

/// An NVIDIA GPU.
pub struct Card {
    context: Arc<CudaContext>,
    turn: Mutex<()>,
    /// A kernel has faulted or is stuck, and only a new process can use the card again.
    lost: AtomicBool,
    pub name: String,
    /// 80 for an A100, 90 for an H100.
    pub architecture: u32,
    pub multiprocessors: u32,
}

impl Card {
    /// Opens the first GPU that `CUDA_VISIBLE_DEVICES` leaves visible.
    pub fn open() -> Result<Card, Error> {
        // SAFETY: this only loads the driver's library. Without the check, cudarc would panic.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::NoGpu("the driver's library, libcuda, was not found".into()));
        }
        let context = CudaContext::new(0).map_err(|e| Error::NoGpu(Error::from(e).to_string()))?;
        let (major, minor) = context.compute_capability()?;
        let name = context.name()?;
        if major < 7 {
            return Err(Error::NoGpu(format!("{name} is older than the memory model (sm_70)")));
        }
        let architecture = (major * 10 + minor) as u32;
        let (turn, lost) = Default::default();
        let mut card = Card { context, turn, lost, name, architecture, multiprocessors: 0 };
        card.multiprocessors =
            card.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Ok(card)
    }

    pub(super) fn attribute(&self, attribute: CUdevice_attribute) -> Result<u32, Error> {
        Ok(self.context.attribute(attribute)? as u32)
    }

    /// Keeps other threads' measurements off the card while the guard lives.
    pub(super) fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes this thread's calls go to the card.
    fn bind(&self) -> Result<(), Error> {
        if self.lost.load(Ordering::Relaxed) {
            return Err(Error::Driver(
                "not run, since an earlier kernel faulted or did not end".into(),
            ));
        }
        Ok(self.context.bind_to_thread()?)
    }

    /// Has the driver compile PTX.
    pub(super) fn compile(&self, ptx: &str) -> Result<Module<'_>, Error> {
        self.bind()?;
        let ptx = c_string(ptx)?;
        let mut log = [0u8; 2048];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().cast(), (log.len() - 1) as *mut c_void];
        let mut handle = null_mut();
        // SAFETY: the text ends in a NUL, and the log is as long as its option says.
        let status = unsafe {
            let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
            sys::cuModuleLoadDataEx(&mut handle, ptx.as_ptr().cast(), 2, options, values)
        };
        status.result().map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Error::Driver(format!("{}\n{log}", Error::from(error)).trim_end().into())
        })?;
        Ok(Module { card: self, handle })
    }

    /// Zeroed memory on the card.
    pub(super) fn allocate(&self, bytes: u64) -> Result<Buffer<'_>, Error> {
        self.bind()?;
        // SAFETY: the memory is only ever reached through the driver.
        let address = unsafe { result::malloc_sync(bytes.max(1) as usize) }?;
        let buffer = Buffer { card: self, address, bytes };
        buffer.clear()?;
        Ok(buffer)
    }

    pub(super) fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<'_>, Error> {
        let buffer = self.allocate(size_of_val(data) as u64)?;
        buffer.write(data)?;
        Ok(buffer)
    }

    /// Waits for every launch so far.
    pub(super) fn finish(&self) -> Result<(), Error> {
        let start = Instant::now();
        loop {
            // SAFETY: the default stream always exists.
            match unsafe { sys::cuStreamQuery(null_mut()) } {
                CUresult::CUDA_ERROR_NOT_READY if start.elapsed() > WATCHDOG => {
                    // Releasing the context would wait for the kernel; the process's exit ends it.
                    std::mem::forget(self.context.clone());
                    self.lost.store(true, Ordering::Relaxed);
                    return Err(Error::Stuck(WATCHDOG));
                }
                CUresult::CUDA_ERROR_NOT_READY => std::thread::yield_now(),
                status => {
                    self.lost.store(status != CUresult::CUDA_SUCCESS, Ordering::Relaxed);
                    return Ok(status.result()?);
                }
            }
        }
    }
}

fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|_| Error::Driver("the PTX holds a NUL character".into()))
}

pub(super) struct Buffer<'a> {
    card: &'a Card,
    pub address: u64,
    pub bytes: u64,
}

impl Buffer<'_> {
    pub fn clear(&self) -> Result<(), Error> {
        // SAFETY: the range is this buffer's.
        Ok(unsafe { result::memset_d8_sync(self.address, 0, self.bytes as usize) }?)
    }

    /// Replaces the first bytes.
    pub fn write<T: Pod>(&self, data: &[T]) -> Result<(), Error> {
        assert!(size_of_val(data) as u64 <= self.bytes);
        // SAFETY: the data fits.
        Ok(unsafe { result::memcpy_htod_sync(self.address, data) }?)
    }

    /// Replaces the first bytes with those at another address on the card.
    pub fn copy_from(&self, address: u64, bytes: u64) -> Result<(), Error> {
        assert!(bytes <= self.bytes);
        // SAFETY: the bytes fit, and the driver checks the source.
        Ok(unsafe { result::memcpy_dtod_sync(self.address, address, bytes as usize) }?)
    }

    /// The contents, once every launch has ended.
    pub fn read<T: Pod>(&self) -> Result<Vec<T>, Error> {
        self.card.finish()?;
        let mut data = vec![T::zeroed(); self.bytes as usize / size_of::<T>()];
        // SAFETY: the vector is no longer than the buffer, and any bits are a `T`.
        unsafe { result::memcpy_dtoh_sync(&mut data, self.address) }?;
        Ok(data)
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        if self.card.bind().is_ok() {
            // SAFETY: it is freed once, after the kernels that use it.
            let _ = unsafe { result::free_sync(self.address) };
        }
    }
}

pub(super) struct Module<'a> {
    card: &'a Card,
    handle: sys::CUmodule,
}

impl Module<'_> {
    pub fn kernel(&self, name: &str) -> Result<Kernel<'_>, Error> {
        // SAFETY: the module is loaded.
        let handle = unsafe { result::module::get_function(self.handle, c_string(name)?) }?;
        Ok(Kernel { module: self, handle })
    }

    /// The address of a variable of the module.
    pub fn address_of(&self, symbol: &str) -> Result<u64, Error> {
        // SAFETY: the module is loaded.
        Ok(unsafe { result::module::get_global(self.handle, c_string(symbol)?) }?.0)
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        if self.card.bind().is_ok() {
            // SAFETY: it is unloaded once, after its kernels have ended.
            let _ = unsafe { result::module::unload(self.handle) };
        }
    }
}

/// The size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Shape {
    pub fn linear(blocks: u32, threads: u32) -> Shape {
        Shape { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes: 0 }
    }
}

pub(super) struct Kernel<'a> {
    module: &'a Module<'a>,
    handle: sys::CUfunction,
}

impl Kernel<'_> {
    /// Queues a launch. There must be an argument for each parameter, at least as large as it.
    pub fn launch(&self, shape: Shape, arguments: &[impl AsRef<[u8]>]) -> Result<(), Error> {
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|bytes| bytes.as_ref().as_ptr().cast_mut().cast()).collect();
        let Shape { grid, block, shared_bytes } = shape;
        // SAFETY: the driver copies the arguments before it returns. A stray access by the kernel
        // is an error on the card and cannot reach the host's memory.
        unsafe {
            let (grid, block) = (grid.into(), block.into());
            result::launch_kernel(self.handle, grid, block, shared_bytes, null_mut(), &mut pointers)
        }?;
        Ok(())
    }

    /// Lets the kernel have this shape's shared memory, and says how many of its blocks then fit
    /// on the card at once.
    pub fn make_room(&self, shape: Shape) -> Result<u32, Error> {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let threads = shape.block.iter().product::<u32>() as i32;
        let mut blocks = 0;
        // SAFETY: the kernel's module is loaded.
        unsafe {
            sys::cuFuncSetAttribute(self.handle, limit, shape.shared_bytes as i32).result()?;
            let (kernel, bytes) = (self.handle, shape.shared_bytes as usize);
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, kernel, threads, bytes)
                .result()?;
        }
        Ok(blocks as u32 * self.module.card.multiprocessors)
    }
}
