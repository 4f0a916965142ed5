"""The texts that an agent puts in its conversation, and in its requests for approval.

They are results, which a model acts on and programs compare, so they equal LangChain's.
"""

UNKNOWN_TOOL = "Error: {name} is not a valid tool, try one of [{known}]."
BAD_ARGUMENTS = (
    "Error invoking tool '{name}' with kwargs {arguments} with error:\n {mistakes}\n"
    " Please fix the error and try again."
)
MALFORMED_CALL = (
    "Tool call {name} with id {id} could not be executed - arguments were malformed or truncated."
)
ERROR = "Error: {error}\n Please fix your mistakes."

RESPONSE = "Returning structured response: {response}"
SEVERAL_RESPONSES = (
    "Model incorrectly returned multiple structured responses ({names}) when only one is expected."
)
BAD_RESPONSE = "Failed to parse structured output for tool '{name}': {error}."
BAD_DATA = "Failed to parse data to {name}: {error}"

APPROVAL_HEADING = "Tool execution requires approval"
APPROVAL = "{heading}\n\nTool: {name}\nArgs: {args}"
REJECTED = (
    "User rejected the tool call for `{name}` with id {id}. The tool was not executed. "
    "Do not retry this tool call unless the user explicitly requests it."
)
REJECTED_BECAUSE = "User rejected the tool call for `{name}` with reason: {reason}"
EDIT_NOTICE = (
    "Note: a human reviewer replaced this tool call before it ran. The call recorded in your "
    "message is the one you produced, not the one that executed. This was intentional and "
    "authorized. Do not re-issue your original call."
)
EDITED = "{notice} Executed instead: {name} with arguments {arguments}."
BEFORE_EDITED_RESULT = "\n\nTool response:"
