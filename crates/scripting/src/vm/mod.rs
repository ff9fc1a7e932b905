//! Lua's C interface behind safe types. All of the crate's unsafe code is in this module.
//!
//! Lua reports an error by `longjmp`, which must never cross a Rust frame that owns anything. So:
//! - Rust uses only raw table access, which runs no metamethod, and checks its keys first.
//! - While Rust code runs, the allocator refuses nothing. The memory limit is checked by hand.
//! - Lua code is entered only in protected mode.
//! - Rust functions return their errors. A trampoline raises them once nothing is left to drop.

mod c_numbers;
mod calls;
mod frame;
mod inspect;
mod native;
mod value;

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

pub use c_numbers::{c_integer, parse_number_prefix, write_number};
pub use frame::Frame;
use mlua_sys as ffi;
pub use native::{Exit, Fault, Native, Result};
pub use value::{Anchor, Table, Text, Value};

use crate::session::Session;

/// How many of Lua's instructions pass between two looks at whether a script should stop.
const HOOK_PERIOD: i32 = 2000;

/// Lua makes this string after it has left protected mode, where a refused allocation would end the
/// process. One that exists already needs no allocation.
const HANDLER_FAILED: &str = "error in error handling";

/// One Lua state.
pub struct Vm {
    state: NonNull<ffi::lua_State>,
    /// Owned. Lua holds it too, as its allocator's argument.
    control: NonNull<Control>,
}

// SAFETY: Lua keeps nothing for each thread, and `&mut self` guards every use of the state.
unsafe impl Send for Vm {}

/// What the allocator, the hook and Rust functions share.
struct Control {
    used_bytes: Cell<usize>,
    max_bytes: Cell<usize>,
    /// Lua's own code is running, so an allocation may fail.
    in_lua: Cell<bool>,
    /// The `Session` of [`Vm::enter`], except while it is lent out.
    session: Cell<*mut ()>,
}

impl Vm {
    /// The state starts with Lua's standard libraries as its globals, the dangerous ones included.
    pub fn new(max_bytes: usize) -> Self {
        let control = NonNull::from(Box::leak(Box::new(Control {
            used_bytes: Cell::new(0),
            max_bytes: Cell::new(max_bytes),
            in_lua: Cell::new(false),
            session: Cell::new(ptr::null_mut()),
        })));
        // SAFETY: `control` outlives the state. Allocation cannot fail here, so nothing is raised.
        unsafe {
            let state = ffi::lua_newstate(allocate, control.as_ptr().cast());
            let state = NonNull::new(state).expect("allocation does not fail");
            ffi::luaL_openlibs(state.as_ptr());
            let mut vm = Self { state, control };
            vm.reset_hook();
            vm.maintain(|lua| lua.anchor(HANDLER_FAILED.into()));
            vm
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.control().used_bytes.get()
    }

    /// Lua's collector waits for its memory to double, which from here would pass the limit.
    pub fn is_nearly_full(&self) -> bool {
        self.used_bytes() > self.control().max_bytes.get() / 2
    }

    /// For work that runs no script.
    pub fn edit<R>(&mut self, work: impl FnOnce(&mut Frame<'_>) -> R) -> R {
        // SAFETY: `&mut self` excludes other frames, and the stack is empty between uses.
        unsafe {
            let result = work(&mut Frame::new(self.state.as_ptr(), self.control.as_ref()));
            ffi::lua_settop(self.state.as_ptr(), 0);
            result
        }
    }

    /// Like [`Vm::edit`], for a little work that must succeed even if scripts have filled the memory.
    pub fn maintain<R>(&mut self, work: impl FnOnce(&mut Frame<'_>) -> Result<R>) -> R {
        let max_bytes = self.control().max_bytes.replace(usize::MAX);
        let result = self.edit(work);
        self.control().max_bytes.set(max_bytes);
        result.map_err(crate::Failure::from).expect("the stack has room")
    }

    /// Like [`Vm::edit`], with `session` available to the functions that Lua calls meanwhile.
    #[inline]
    pub fn enter<R>(
        &mut self,
        session: &mut Session<'_>,
        work: impl FnOnce(&mut Frame<'_>) -> R,
    ) -> R {
        self.control().session.set(ptr::from_mut(session).cast());
        let result = self.edit(work);
        self.control().session.set(ptr::null_mut());
        if session.is_stopped() {
            self.reset_hook();
        }
        result
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: scripts cannot make objects with finalizers, so no code runs.
        unsafe { ffi::lua_gc(self.state.as_ptr(), ffi::LUA_GCCOLLECT, 0) };
    }

    /// Undoes what a script asked of `collectgarbage`.
    pub fn reset_collector(&mut self) {
        // SAFETY: these only set fields. 200 is the default of both.
        unsafe {
            ffi::lua_gc(self.state.as_ptr(), ffi::LUA_GCSETPAUSE, 200);
            ffi::lua_gc(self.state.as_ptr(), ffi::LUA_GCSETSTEPMUL, 200);
            ffi::lua_gc(self.state.as_ptr(), ffi::LUA_GCRESTART, 0);
        }
    }

    /// Coroutines inherit the hook.
    fn reset_hook(&mut self) {
        // SAFETY: the state is live.
        unsafe {
            ffi::lua_sethook(
                self.state.as_ptr(),
                Some(native::hook),
                ffi::LUA_MASKCOUNT,
                HOOK_PERIOD,
            )
        };
    }

    fn control(&self) -> &Control {
        // SAFETY: it is owned, and only ever shared.
        unsafe { self.control.as_ref() }
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: both are owned, and the state goes first since it uses the other.
        unsafe {
            ffi::lua_close(self.state.as_ptr());
            drop(Box::from_raw(self.control.as_ptr()));
        }
    }
}

impl Control {
    /// # Safety
    /// `state` is a thread of a [`Vm`] that lives for `'a`.
    #[inline(always)]
    unsafe fn of<'a>(state: *mut ffi::lua_State) -> &'a Self {
        let mut control = ptr::null_mut();
        // SAFETY: `Vm::new` made it the allocator's argument.
        unsafe {
            ffi::lua_getallocf(state, &raw mut control);
            &*control.cast()
        }
    }

    /// Runs Lua code, which must be protected.
    #[inline(always)]
    fn in_lua<R>(&self, work: impl FnOnce() -> R) -> R {
        self.in_lua.set(true);
        let result = work();
        self.in_lua.set(false);
        result
    }
}

/// Lua's `realloc`, on the server's allocator.
unsafe extern "C" fn allocate(
    control: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    size: usize,
) -> *mut c_void {
    const ALIGN: usize = 8;
    // SAFETY: Lua passes on what `Vm::new` gave it.
    let control = unsafe { &*control.cast::<Control>() };
    let used = (control.used_bytes.get() - old_size).saturating_add(size);
    let may_fail = size > old_size && control.in_lua.get();
    if may_fail && used > control.max_bytes.get() {
        return ptr::null_mut();
    }
    // SAFETY: Lua gives each block's true size, and zero for a null one. A new size is within the
    // limit, or that of data that is in memory already.
    let moved = unsafe {
        let layout = |size| Layout::from_size_align_unchecked(size, ALIGN);
        let moved = match (old_size, size) {
            (0, 0) => ptr::null_mut(),
            (0, _) => alloc::alloc(layout(size)),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old_size));
                ptr::null_mut()
            }
            _ => alloc::realloc(block.cast(), layout(old_size), size),
        };
        if moved.is_null() && size > 0 {
            return if may_fail { moved.cast() } else { alloc::handle_alloc_error(layout(size)) };
        }
        moved
    };
    control.used_bytes.set(used);
    moved.cast()
}
