# What the entrypoint and the health check need to know of the container's command line, which
# they put in the array `words`.
declare -a words

# Flags alone are the server's.
default_to_server() {
  case ${words[0]:-} in
    -h | --help | --version) ;;
    '' | -*) words=(server "${words[@]}") ;;
  esac
}

# setting NAME: prints its value from the flags, else from its variable, else from the config file.
setting() {
  local variable=TAILRACE_${1//-/_} value next i
  variable=${variable^^}
  IFS=$' \t\r' read -r value <<<"${!variable:-}"
  for i in "${!words[@]}"; do
    next=${words[i + 1]:---}
    case ${words[i]} in
      --"$1"=*) value=${words[i]#*=} ;;
      --"$1") [[ $next == --* ]] && value=true || value=$next ;;
    esac
  done
  if [[ -z $value && $1 != config ]]; then
    value=$(key_of_config "$1")
  fi
  echo "$value"
}

# The last one outside the sections of other commands.
key_of_config() {
  local file sections="tailrace|default|${words[0]/#up/up|server|collector}"
  file=$(setting config)
  if [[ -r $file ]]; then
    sed -E '1s/^\xef\xbb\xbf//; s/(^|\s)[#;].*//; s/^\s+|\s+$//g' "$file" |
      sed -nE -e "/^\[/h; G; /\n(\[\s*($sections)\s*\])?$/I!d" \
        -e "s/^${1//-/[-_]}\s*[=:]\s*[\"']?([^\"'\n]+)[\"']?\n.*/\1/Ip" | tail -n 1
  fi
}
