function __muster_complete
    set -l line (commandline -cp | string collect)
    set -l rows (command muster completion fish --line="$line" </dev/null 2>/dev/null)
    set -l lead (commandline -ct | string match -r -- '^--[^=]*=')
    set -l path (commandline -ct | string replace -r -- '^--[^=]*=' '')
    switch "$rows[1]"
        case :files
            printf '%s\n' "$lead"(__fish_complete_path "$path")
        case :directories
            printf '%s\n' "$lead"(__fish_complete_directories "$path")
        case '*'
            string join \n -- $rows
    end
end
complete -c PROGRAM -f -a '(__muster_complete)'
