//! The names by which rustc's messages call the proof's traits, types and functions.
//!
//! rustc prints an item with its whole path, unless some module that is not hidden exports it under a
//! name that no other item has. So this one is hidden only from rustdoc, and each name here is unique,
//! and says what is required. Nothing uses them, and they are not stable.

pub use super::body::{
    IsGpu as TheLibrarysGpu, PassItToTheMacro, copy_of_gpu as a_gpu_in_a_field, gpu as a_gpu,
};
pub use super::events::{
    InFlight as PendingToWaitFor, Slot as HoldsAnEvent, Streams as ListOfStreams,
    event as an_event, no_streams as a_list_of_streams, wait_for_pending as a_pending_to_wait_for,
};
pub use super::lend::{
    Atomic as UpdatedAtomically, Bounds as RangeOfABuffer, Cloned as RangeToClone,
    Here as WithNoPointer, Lender as StepArgument, Lent as BufferOfAStep,
    Mapped as VisibleToTheDevice, MayBorrow as FromAParameter, MayRefer as FromAReference,
    MustOwn as FromAVariable, NotAtomic as NotUpdatedAtomically, OnDevice as KeptOnTheDevice,
    OnHost as KeptOnTheHost, Reach as LeadsToABuffer, ReachMut as LeadsToAWritableBuffer,
    Through as ThroughAPointer, Traceable as UsableThroughAReference, Updating as UpdatedBuffer,
    Writable as WritableByAStep, cloned_bounds as a_range_to_clone, part as a_range_to_read,
    part_mut as a_range_to_write, range as a_range, read as a_buffer_to_read,
    traceable as a_buffer_behind_a_reference, updating as a_buffer_to_update,
    write as a_buffer_to_write,
};
pub use super::making::{
    Checked as MakesBuffersInAClosure, CheckedIterator as CollectsNewBuffers,
    Entry as EntryOfAStandardMap, HoldsOption as LeadsToAnOption, Optional as StandardOption,
    StandardMap as MapOfAnIterator,
};
pub use super::method::require_companion as a_method_in_a_graph;
pub use super::number::{
    Bare as NumberByValue, HasLength as RingOfDepth, Integer as IntegerOfAnIndex,
    Natural as NeverNegative, Operand as IntegerOperand, Primitive as SameOnEachTest,
    Unsigned as UnsignedAsSpelt, add as a_sum_in_an_index, as_usize as a_cast_in_an_index,
    bare as a_number_by_value, depth as the_depth_of_a_ring, div as a_quotient_in_an_index,
    div_ceil as a_rounded_quotient_in_an_index, integer as an_integer,
    max as a_maximum_in_an_index, min as a_minimum_in_an_index, mul as a_product_in_an_index,
    natural as a_natural_number, onwards as an_open_range, primitive as a_repeated_test,
    rem as a_remainder_in_an_index, saturating_sub as a_saturating_difference_in_an_index,
    sub as a_difference_in_an_index, to_usize as a_number_as_an_index,
    unsigned as an_unsigned_parameter,
};
pub use super::operands::{
    Kept as OperandOfAStep, Quiet as CoercedWithNoDeref, TypeOf as TypeOfAnArgument,
    is_quiet as an_argument_before_others,
};
pub use super::probe::{
    Mixed as NotOneBuffer, No as NotFollowed, Probe as TypeOfAPlace, Same as SameTypeAs,
    Yes as IsFollowed,
};
pub use super::require::{
    Boxed as StaysPutWhenMoved, Holder as HoldsItsGpu, List as StandardList,
    Reference as PlainReference, Struct as StructWithNoDeref, has_fields as a_plain_struct,
    holds_gpu as a_struct_with_a_gpu, is_list as a_standard_list, is_movable as a_swapped_value,
    is_reference as a_plain_reference,
};
pub use super::scalar::{
    Float as FloatOnTheDevice, KernelValue as ValueForAKernel, Plain as CopiedOnTheDevice,
    PlainRange as RangeOnTheDevice, Scalar as NumberOnTheDevice, by_value as a_value_for_a_kernel,
    cloned_range as a_cloned_range, copied as a_copied_value, float as a_float,
    negatable as a_negated_number, number as a_number, operate as an_operator,
    range_in_bounds as a_range_in_a_body, scalar as a_number_or_bool,
};
pub use super::slices::{
    Items as ListToRead, ItemsMut as ListToWrite, Length as HasAKnownLength,
    Position as IndexOfAnElement, iter as a_list_to_read, iter_mut as a_list_to_write,
    len as the_length_of_a_list, position as an_index, within as an_index_in_a_step,
};
pub use super::typed::{
    Narrowing as RangeOrElement, Passed as ArgumentForAKernel, Selector as IndexOrRange,
    Takes as KernelParameterFor, passed as an_argument_with_no_mark,
};
pub use super::untyped::OwnMethod as NumberWithItsOwnMethod;
pub use super::whole::local::{
    read as a_variable_to_read, read_mapped as a_variable_for_the_device_to_read,
    read_mapped_on_host as a_pinned_variable_to_read, read_on_device as a_device_variable_to_read,
    read_on_host as a_host_variable_to_read, write as a_variable_to_write,
    write_mapped as a_variable_for_the_device_to_write,
    write_mapped_on_host as a_pinned_variable_to_write,
    write_on_device as a_device_variable_to_write, write_on_host as a_host_variable_to_write,
};
pub use super::whole::parameter::{
    read as a_parameter_to_read, read_mapped as a_parameter_for_the_device_to_read,
    read_mapped_on_host as a_pinned_parameter_to_read,
    read_on_device as a_device_parameter_to_read, read_on_host as a_host_parameter_to_read,
    write as a_parameter_to_write, write_mapped as a_parameter_for_the_device_to_write,
    write_mapped_on_host as a_pinned_parameter_to_write,
    write_on_device as a_device_parameter_to_write, write_on_host as a_host_parameter_to_write,
};
pub use super::{
    Later as OneVariableOfThisName, Unmarked as NumberForRun, shadows as a_shadowed_name,
    unmarked as a_number_for_run,
};
pub use crate::call::origin::{Work as KernelWithArguments, declared as a_launch_in_a_body};
pub use crate::call::racy::{
    Avoids as AvoidsTheRace, Launchable as LaunchableOn, MayBeOneBlock as MayRunOnOneBlock,
    Racy as RacyLaunch, RacyBlocks as LaunchForOneBlock, SeveralBlocks as GridOfSeveralBlocks,
};
pub use crate::call::recordable::{
    NoCompanion as AnyOtherFunction, Recordable as RecordablePipeline,
    require_recordable as a_function_in_a_graph,
};
pub use crate::call::window::{Ranged as HasRangesForRun, RangedMut as HasWritableRangesForRun};
pub use crate::segment::function::{Plain as ValueForALibrary, Words as ArgumentsForALibrary};
pub use crate::tracking::pending::Owned as OwnedByAPending;
pub use crate::tracking::view::side::{
    Device as DeviceMemory, Frozen as FrozenMemory, Pageable as OrdinaryHostMemory,
    Pinned as PinnedHostMemory,
};
pub use crate::tracking::view::{
    FromExclusive as TakesABufferToWrite, FromShared as TakesABufferToRead,
};
