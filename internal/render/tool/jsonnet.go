package tool

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-jsonnet"

	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

func (s *session) jsonnet() ([]manifest.Packed, error) {
	job, vm := s.job.Jsonnet, jsonnet.MakeVM()
	for _, v := range job.ExtVars {
		if v.Code {
			vm.ExtCode(v.Name, v.Value)
		} else {
			vm.ExtVar(v.Name, v.Value)
		}
	}
	for _, v := range job.TLAs {
		if v.Code {
			vm.TLACode(v.Name, v.Value)
		} else {
			vm.TLAVar(v.Name, v.Value)
		}
	}
	search := append([]string{s.job.Dir.Path}, job.Libs...)
	slices.Reverse(search) // as with -J, the last folder wins
	files := &importer{session: s, search: search, contents: map[string]jsonnet.Contents{}}
	vm.Importer(files)

	var found objects
	for _, file := range job.Files {
		files.main = file
		if output, err := vm.EvaluateFile(file); err != nil {
			found.add(nil, files.fault(err))
		} else {
			found.add(manifest.DecodeRendered(file, []byte(output)))
		}
	}
	for i := range found.plain {
		found.plain[i].Origin = manifest.Origin{File: found.plain[i].Origin.File} // generated JSON tells nothing more
	}
	return Pack(found.plain, errors.Join(found.faults...))
}

type importer struct {
	*session
	main     string
	search   []string
	contents map[string]jsonnet.Contents // the VM wants the very same value for a file each time
}

func (im *importer) Import(from, name string) (jsonnet.Contents, string, error) {
	if path.IsAbs(name) {
		return jsonnet.Contents{}, "", fmt.Errorf("%s %w", name, source.ErrOutside)
	}
	missing := fmt.Errorf("%s is neither beside the file nor in jsonnet.libs", name)
	for _, dir := range append([]string{path.Dir(from)}, im.search...) {
		file := path.Join(dir, name)
		if strings.HasPrefix(file, "../") {
			missing = fmt.Errorf("%s does not exist, or %w", name, source.ErrOutside)
			continue
		}
		reply, err := im.open(Place{im.job.Dir.Tree, file})
		if errors.Is(err, fs.ErrNotExist) || reply.Dir {
			continue
		} else if err != nil {
			return jsonnet.Contents{}, "", err
		}
		if _, seen := im.contents[file]; !seen {
			if strings.HasSuffix(file, "sonnet") {
				reply.Data = UTF8(reply.Data)
			}
			im.contents[file] = jsonnet.MakeContentsRaw(reply.Data)
		}
		return im.contents[file], file, nil
	}
	return jsonnet.Contents{}, "", missing
}

// fault shortens a trace to its first line, and the innermost place that is in a file.
func (im *importer) fault(err error) error {
	problem, _, _ := strings.Cut(err.Error(), "\n")
	fault := &manifest.Error{File: im.main}
	for _, at := range regexp.MustCompile(`(\S+?):\(?(\d+):\S* ?`).FindAllStringSubmatch(err.Error(), -1) {
		if _, isFile := im.contents[at[1]]; isFile {
			fault.File, problem = at[1], strings.Replace(problem, at[0], "", 1)
			fault.Line, _ = strconv.Atoi(at[2])
			break
		}
	}
	fault.Err = errors.New(strings.TrimPrefix(problem, "RUNTIME ERROR: "))
	return fault
}
