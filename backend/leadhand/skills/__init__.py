"""Skills: folders of instructions, in the Agent Skills format, that agents load when a job calls for one."""
