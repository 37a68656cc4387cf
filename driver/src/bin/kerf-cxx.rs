//! `kerf c++`, for builds that want one word.

mod shared;

use shared::main;
