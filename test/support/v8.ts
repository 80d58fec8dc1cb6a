/**
 * V8 optimizes PGlite's WebAssembly in the background, as if a core were free and the process would last. A command
 * in a test has neither. This flag of Node's optimizes only the functions that run the most.
 */
export const OPTIMIZE_LESS_WASM = "--wasm-tiering-budget=50000000";
